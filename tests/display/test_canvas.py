import time
from concurrent.futures import ThreadPoolExecutor

import matplotlib

from icon_stats.display.canvas import page_style


def test_pages_from_several_threads_leave_the_users_settings():
    def draw(_):
        with page_style():
            time.sleep(0.005)
            return matplotlib.rcParams["axes.facecolor"]

    with matplotlib.rc_context({"axes.facecolor": "black"}), ThreadPoolExecutor(4) as pool:
        before = matplotlib.rcParams.copy()
        assert set(pool.map(draw, range(8))) == {"white"}
        assert matplotlib.rcParams == before


def test_a_setting_that_changes_while_a_page_is_drawn_stays():
    changes = {"axes.facecolor": "red", "lines.linewidth": 7}
    with matplotlib.rc_context({"axes.facecolor": "black"}):
        with page_style():
            matplotlib.rcParams.update(changes)
        assert {key: matplotlib.rcParams[key] for key in changes} == changes
