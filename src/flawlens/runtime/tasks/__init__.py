"""The kinds of model, one file for each. The card's `task` chooses."""

from flawlens.core.model_card import TaskName
from flawlens.runtime.tasks.base import Task
from flawlens.runtime.tasks.boxes import BoxesTask
from flawlens.runtime.tasks.patch_class import PatchClassTask

TASKS: dict[TaskName, type[Task]] = {"boxes": BoxesTask, "patch_class": PatchClassTask}
