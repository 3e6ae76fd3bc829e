"""Plant a vignette in melanoma images, train a CNN at each rate, and audit and repair them."""

from validation.skin import (
    data,
    direct_effects,
    discovery,
    experiments,
    harm,
    interventions,
    leaks,
    repair,
)
from validation.skin.audit import Study
from validation.workspace import Workspace, make_parser

PARTS = {
    "direct": direct_effects,
    "intervene": interventions,
    "repair": repair,
    "harm": harm,
    "patterns": discovery,
    "leaks": leaks,
}


def main() -> None:
    parser = make_parser("skin", __doc__)
    parser.add_argument("--epochs", type=int, default=8, help="for each network (default: 8)")
    parser.add_argument("--only", choices=["audit", *PARTS], help="one of the parts")
    options = parser.parse_args()
    space = Workspace.open("skin", options)
    train, test = data.load(space, every=4 if options.quick else 1)
    study = Study(space, train, test, epochs=3 if options.quick else options.epochs)
    if options.only in (None, "audit"):
        experiments.run(study, [40, 90] if options.quick else range(10, 100, 10))
    for name, part in PARTS.items():
        if options.only in (None, name):
            part.run(study, quick=options.quick)


if __name__ == "__main__":
    main()
