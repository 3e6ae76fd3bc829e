"""Audit networks trained on a multi-site cohort, and run the image path on simulated volumes."""

from validation.brain import age, cohort, harmonise, label, volumes
from validation.workspace import Workspace, make_parser


def main() -> None:
    parser = make_parser("brain", __doc__)
    parser.add_argument("--only", choices=["harmonise"], help="just this part")
    options = parser.parse_args()
    space, people = Workspace.open("brain", options), cohort.load()
    harmonise.run(space, people, folds=1 if options.quick else 5, trees=5 if options.quick else 100)
    if options.only:
        return
    if options.quick:
        age.run(space, people, folds=2, epochs=4, n_boot=200)
        label.run(space, people, draws=2, epochs=4)
        volumes.run(space, n_train=300, n_test=600, epochs=10, n_boot=200)
    else:
        age.run(space, people, folds=5, epochs=150, n_boot=1000)
        label.run(space, people, draws=10, epochs=150)
        volumes.run(space, n_train=1000, n_test=2000, epochs=30, n_boot=1000)


if __name__ == "__main__":
    main()
