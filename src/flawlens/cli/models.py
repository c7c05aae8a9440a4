from flawlens.cli.common_options import Json


def models(as_json: Json = False) -> None:
    """List the architectures, with their size and their options."""
    from flawlens.cli.print_summaries import print_json, print_table
    from flawlens.core.model_card import as_typed
    from flawlens.workflows.list_models import list_models
    from flawlens.workflows.load import bundled_names

    summaries = list_models()
    if as_json:
        print_json(summaries)
        return
    rows = [[each.name, f"{each.parameters:,}", f"{each.gflops:.2f}", each.choose_when] for each in summaries]
    print_table(["architecture", "parameters", "GFLOPs", "when to choose it"], rows, text_columns=(0, 3))
    print("\nCounted for 6 classes at 640 px. The options of `train --option`, with their defaults:")
    for each in summaries:
        if each.options:
            print(f"  {each.name}:", *as_typed(each.options))
    print(f"\nTrained and bundled, for --model and --from: {', '.join(bundled_names())}")
