"""``python -m icon_stats`` is the ``icon-stats`` command."""

from icon_stats.cli import main

if __name__ == "__main__":
    main()
