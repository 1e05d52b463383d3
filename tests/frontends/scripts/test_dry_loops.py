"""Loops that are too long to follow to their end."""

import pytest

from tests.support.dry_runs import dry, whole

pytestmark = pytest.mark.usefixtures("guarded")

START = "import itertools, time\nimport numpy as np\nu = np.ones((3000, 3000))\n"
SHORT = 4
"""A time limit, which leaves a loop well under a second."""


def looped(text, **options):
    return whole(START + "if True:" + text, time_limit=SHORT, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "iterations"),
    [
        ("for i in range(10**6):", 10**6),
        ("for i, (a, b) in enumerate(zip(u.reshape(-1, 3), range(10**7))):", 3 * 10**6),
        ("for i, j in itertools.product(range(500), repeat=2):", 250_000),
        ("for i in np.arange(0, 1, 1e-5):", 10**5),
        ("while (t := t + 0.01) and n < 10**6:", 10**6),
        ("while clock < 2500:", 10**4),
        ("while heat > 1e-3:", 69_075),
        ("for batch in batches(10**5):", 10**5),
    ],
)
def test_iterations_are_counted_without_being_made(head, iterations):
    report = looped(f"""
        def batches(count):
            for at in range(count):
                yield u[at % 10]
        t, n, clock, heat = 0, 0, 0.0, 1.0
        {head}
            u += 1
            n += 1
            clock += 0.25
            heat *= 0.9999
        assert abs(n - {iterations}) <= 2, n
    """)
    assert report.line("u += 1")["runs"] == pytest.approx(iterations, abs=2)


def test_a_break_on_a_clock_ends_a_loop():
    report = looped("""
        def simulate():
            t = 0.0
            while True:
                u[1:] += u[:-1]
                t += 0.5
                if t >= 10**5:
                    return t
        assert simulate() >= 99_999
    """)
    assert report.line("u[1:] +=")["runs"] == pytest.approx(200_000, abs=2)


def test_iterations_that_grow_are_summed():
    report = looped("""
        for i in range(10**5):
            time.sleep(i * i * 1e-9)
    """)
    assert report.line("time.sleep")["seconds"] == pytest.approx(10**15 * 1e-9 / 3, rel=0.05)


def test_a_rare_iteration_counts_as_often_as_it_comes():
    report = looped("""
        snapshots = []
        for step in range(10**6):
            u *= 0.5
            if step % 1000 == 0:
                time.sleep(1)
            if (step + 1) % 50_000 == 0:
                snapshots.append(u.copy())
        assert len(snapshots) == 20, len(snapshots)
    """)
    assert report.line("time.sleep")["seconds"] == pytest.approx(1000, rel=0.02)
    assert report.peak == pytest.approx(21 * 72e6, rel=0.05)


def test_what_a_loop_collects_has_its_full_size():
    report = looped("""
        class Log:
            def __init__(self):
                self.rows, self.grown = [], np.zeros((0, 3000))
        log, out = Log(), np.empty((10**5, 3000))
        for step in range(10**5):
            log.rows.append(u.sum(0))
            log.grown = np.vstack([log.grown, u[0]])
            out[step] = u[1]
        assert len(log.rows) == 10**5 and log.grown.shape == (10**5, 3000)
        table = np.array(log.rows)
        assert table.shape == (10**5, 3000), table.shape
        means = [u.mean() for _ in range(10**6)]
        assert len(means) == 10**6
    """)
    assert report.line("table =")["peak_bytes"] == pytest.approx(4 * 2.4e9, rel=0.03)


def test_loops_in_plain_python_nest():
    report = looped("""
        def distance(a, b):
            return abs(a - b)
        total = 0
        for i in range(10**5):
            for j in range(i):
                total += distance(i, j) * u[i % 3000, 5]
    """)
    assert report.line("total +=")["runs"] == pytest.approx(5e9, rel=0.02)
    assert report.line("return abs")["runs"] == pytest.approx(5e9, rel=0.02)
    assert report.seconds > 100


def test_a_loop_that_may_converge_runs_to_its_limit():
    script = """
        for sweep in range(50_000):
            new = (u + u.T) / 2
            if np.abs(new - u).max() < 1e-9:
                break
        else:
            raise RuntimeError("no convergence")
    """
    report = looped(script)
    assert report.line("new =")["runs"] == 50_000
    assert "limit of 50,000 iterations" in report.assumed
    assert report.plan.seconds_low < report.seconds / 5
    assert looped(script, assume=["5:trips=300"]).line("new =")["runs"] == 300


def test_a_loop_with_no_limit_has_no_total_until_its_iterations_are_given():
    script = """
        error = 1.0
        while error > 1e-9:
            error = np.abs(u - u.T).max()
        done = u + 1
    """
    report = looped(script)
    assert (report.seconds, report.line("error = np")["per_trip"]) == (None, True)
    assert "--assume 6:trips=N" in report.forecast["unknowns"][0]
    assert report.line("done =")["runs"] == 1
    assert looped(script, assume=["6:trips=5000"]).line("error = np")["runs"] == 5000


def test_an_endless_loop_does_not_hang():
    report = dry("import random\nwhile True:\n    x = random.random()\n", time_limit=SHORT)
    assert report.seconds is None
    assert "line 2" in report.forecast["unknowns"][0]


def test_the_time_limit_ends_what_cannot_be_shortened():
    report = dry(
        "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(60)", time_limit=1
    )
    assert (report.seconds, report.stop["is_scripts_error"]) == (None, False)
    assert "--time-limit" in report.stop["message"]
    assert report.line("return n")["runs"] > 100


def test_python_means_what_it_always_does():
    whole("""
        '''The script.'''
        from __future__ import annotations
        import dataclasses, enum, functools, pickle
        count = 0
        def bump(by: Missing = 1):
            '''Adds.'''
            for _ in range(by):
                global count
                count += 1
        def counter():
            n = 0
            def step():
                nonlocal n
                while n < 3:
                    n += 1
                    yield n
                else:
                    yield "end"
            return step
        class Colour(enum.Enum):
            RED = 1 + 1
        @dataclasses.dataclass
        class Point:
            x: int = -1
            names = [str(k) for k in range(2)]
            def __add__(self, other):
                return Point(self.x + other.x)
        class Named(Point):
            def __repr__(self):
                return [super(Named, self).__repr__() for _ in "a"][0] + super().__repr__()
        @functools.lru_cache
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        bump(3)
        assert (count, bump.__doc__, __doc__, __name__) == (3, "Adds.", "The script.", "__main__")
        assert [*counter()()] == [1, 2, 3, "end"] and fib(40) == 102334155
        assert [x.name for x in Colour] == ["RED"] and (Point() + Point(3)).x == 2
        assert pickle.loads(pickle.dumps(Point(5))) == Point(5) and "Named" in repr(Named())
        assert [y for x in range(4) if (y := x * x) % 2] == [1, 9] and y == 9
        assert sum(x for x in range(5) if x % 2 == 0) == 6 and "%d" % 5 == "5"
        seen = []
        for a in range(3):
            for b in range(3):
                if b > a:
                    break
                if b % 2:
                    continue
                seen.append((a, b))
            else:
                seen.append("all")
        assert seen == [(0, 0), (1, 0), (2, 0), (2, 2), "all"]
        match {"k": [1, -2]}:
            case {"k": [1, -2 as last]} if last < 0:
                assert last == -2
        try:
            while seen:
                seen.pop()[3]
        except IndexError:
            assert len(seen) == 4
    """)


def test_no_iteration_of_a_short_inner_loop_is_skipped():
    looped("""
        layers = [np.ones((a, b)) for a, b in itertools.pairwise(range(300, 330))]
        for epoch in range(10**4):
            x = np.ones((200, 300))
            for weights in layers:
                x = x @ weights
        assert x.shape == (200, 329)
    """)


def test_a_clock_whose_step_depends_on_the_elements_is_estimated():
    report = looped("""
        t, speed = 0.0, np.random.uniform(0, 2, (3000, 3000))
        x = np.linspace(0, 10**5, 10**7)
        while t < 100:
            dt = (x[1] - x[0]) / np.abs(speed).max()
            speed[1:] -= dt * speed[1:] * (speed[1:] - speed[:-1])
            t += dt
    """)
    assert report.line("t += dt")["runs"] == pytest.approx(20_000, rel=0.05)
    assert "by sample values" in report.assumed


EARLY_STOPPING = """
        class Stopper:
            best, bad = np.inf, 0
            def __call__(self, loss):
                if loss < self.best:
                    self.best, self.bad = loss, 0
                else:
                    self.bad += 1
                return self.bad > 3
        best, bad, epoch, stopper = np.inf, 0, 0, Stopper()
        {}
            loss = u.sum()
            epoch += 1
            bad = 0 if loss < best else bad + 1
            if loss < best:
                best, best_epoch = loss, epoch
            should_stop = stopper(loss)
            if {}:
                break
"""


@pytest.mark.parametrize(
    ("head", "test"),
    [
        ("for _ in range(50):", "bad > 3 or epoch - best_epoch > 5"),
        ("for _ in range(50):", "should_stop or stopper(loss)"),
        ("while epoch < 50 and bad < 4:", "False"),
        ("for _ in range(10**6):", "epoch >= 50 or bad > 3"),
    ],
)
def test_made_up_losses_do_not_stop_training_early(head, test):
    report = looped(EARLY_STOPPING.format(head, test))
    assert report.line("loss =")["runs"] == 50
    assert "runs to its limit of 50 iterations" in report.assumed


def test_early_stopping_with_no_limit_is_a_stated_assumption():
    script = EARLY_STOPPING.format("while True:", "bad > 3")
    assert "the loop runs 5 iterations, judging by sample values" in looped(script).assumed
    assert looped(script, assume=["14:trips=70"]).line("loss =")["runs"] == 70


def test_a_clock_with_an_adaptive_step_still_ends_its_loop():
    report = looped("""
        t = 0.0
        for _ in range(10**9):
            if u.max() < 2:
                t += 0.5
            if t >= 20:
                break
    """)
    assert "the loop runs 40 iterations, judging by sample values" in report.assumed


@pytest.mark.parametrize("period", [20, 100, 2000])
def test_the_arrays_of_skipped_iterations_belong_to_the_line_that_makes_them(period):
    report = looped(f"""
        frames = []
        for step in range(10**6):
            u *= 0.5
            if step % {period} == 0:
                frame = u + 1
                frames.append(frame)
        del frame
        movie = np.ones(10**10)
    """)
    frames = report.alive("frames[...]")
    assert (frames["copies"], frames["line"]) == (pytest.approx(10**6 / period, rel=0.01), 9)
    assert "first use of memory" not in [x["opcode"] for x in report.line("if step")["operators"]]


def test_iterations_that_grow_are_summed_after_a_slow_start():
    report = looped("""
        import select
        for i in range(10**5):
            # The dry run really waits here. The short wait makes a stretch start just before.
            select.select([], [], [], 0.001 * (i == 28) + 0.8 * (i == 30))
            time.sleep(i * 1e-3)
    """)
    assert report.line("time.sleep")["seconds"] == pytest.approx(5e6, rel=0.05)
