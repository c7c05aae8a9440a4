"""Setting Ultralytics up in an environment of its own, with everything that it would send switched off."""

import os
import shutil
import subprocess
import venv
from pathlib import Path

HERE = Path(__file__).parent
WORK = HERE / ".work"


def peer_variables() -> dict[str, str]:
    return os.environ | {
        "HOME": str(WORK / "home"),
        "YOLO_CONFIG_DIR": str(WORK / "home"),
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_VERBOSE": "false",
        "ORT_DISABLE_TELEMETRY": "1",
    }


def peer_python() -> Path:
    """The environment's interpreter, installed on first use."""
    folder, requirements = WORK / "venv", HERE / "peer-requirements.txt"
    python, stamp = folder / "bin" / "python", folder / requirements.name
    if not stamp.exists() or stamp.read_text() != requirements.read_text():
        for export in WORK.glob("yolo*"):
            shutil.rmtree(export)
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
        # OpenVINO and NNCF read their consent from this file. Their own opt-out command sends one last event.
        consent = WORK / "home" / "intel" / "openvino_telemetry"
        consent.parent.mkdir(parents=True, exist_ok=True)
        consent.write_text("0")
        subprocess.run([folder / "bin" / "yolo", "settings", "sync=False"], env=peer_variables(), check=True)
        stamp.write_text(requirements.read_text())
    return python


def peer_versions() -> str:
    installed = subprocess.run([peer_python(), "-m", "pip", "freeze"], capture_output=True, text=True, check=True)
    wanted = ("ultralytics==", "sahi==", "torch==", "openvino==", "onnxruntime==")
    return ", ".join(line.replace("==", " ") for line in installed.stdout.split() if line.startswith(wanted))
