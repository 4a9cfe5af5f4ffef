"""Does a text-aligned tuner help PDVC? The semantic-alignment paper's Table 2, over three seeds.

    python workflows/semantic_alignment.py youcook2/sweep-tuners \\
        data.features=TABLE data.train=train.json data.val=val.json

The config supplies the captioner and the tuner's settings; its own search is set aside. Further
`key=value` arguments work as they do for `dvcray sweep`, and the same command resumes.
"""

import argparse

import dvcray

VARIANTS = {
    "no tuner": "{tuner: null}",
    "linear": "{tuner.model.architecture: linear}",
    "conv1": "{tuner.model.architecture: conv1}",
    "conv1 with linear": "{tuner.model.architecture: conv1_linear}",
    "conv2": "{tuner.model.architecture: conv2}",
    # Not in the paper: the winner of `small/sweep-tuners`, which aligns events and not videos.
    "conv1 with linear, by event": (
        "{tuner.model.architecture: conv1_linear, tuner.model.align: event,"
        " tuner.model.kernel_size: 3}"
    ),
}
EXPERIMENT = [
    "name=semantic-alignment",
    "sweep.space=null",
    "sweep.early_stopping=null",
    "sweep.seeds=[1, 2, 3]",
    *(f"sweep.variants.{name}={values}" for name, values in VARIANTS.items()),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("config", help="a captioner's config with a tuner's under `tuner`")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    arguments = parser.parse_args()
    with dvcray.program():
        result = dvcray.sweep(arguments.config, [*EXPERIMENT, *arguments.overrides])
    print(result.table(["bleu_4", "meteor", "cider", "soda_c"]))
