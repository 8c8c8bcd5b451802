"""Memory, threads and the doctor's advice on a real kernel with two NUMA domains of two cores, each with two
hardware threads. It is emulated, so nothing here is timed."""

import re
from collections import Counter

import pytest
from harness import MPIRUN, ROOT, TRAINER, run
from jobs import needs, quoted

# The guest's eight virtual CPUs would starve any other test.
pytestmark = pytest.mark.exclusive

SAMPLES_IN_16_MB = 16 * 1024 // (65 * 4)

SCRIPT = r"""
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 GOMP_SPINCOUNT=1000
await() { until eval "$1" || ! kill -0 $! 2>/dev/null; do sleep 0.5; done; }
end() { kill -KILL $(pgrep -x trainer) $! 2>/dev/null; wait; } 2>/dev/null

# inspect NAME LAUNCHER... stops the ranks once they have their memory, and describes them.
inspect() {
  echo "== $1"
  "${@:2}" "$trainer" bench --no-cuda --model tiny --image-size 256 --batch-size 64 --train-dir "$data" \
    --record "$1.json" --io-threads 3 &
  await "[[ -f $1.json ]]"
  for rank in $(pgrep -x trainer); do
    kill -STOP "$rank"
    echo "process $rank"
    "$page_domains" "$rank"
    sed -n 's/^Cpus_allowed_list:\s*/thread /p' /proc/"$rank"/task/*/status
  done
  grep -E '"(threads_per_rank|oversubscribed)"' "$1.json"
  end
}

# ask_doctor NAME COMMAND... keeps the doctor's lines on binding.
ask_doctor() {
  echo "== $1"
  "${@:2}" >doctor.log 2>&1 &
  await "grep -q binding: doctor.log"
  sleep 0.5
  grep binding: doctor.log
  end
  rm doctor.log
}

pinned=(env OMP_PLACES=cores OMP_PROC_BIND=close)
inspect pinned "${pinned[@]}"
inspect unpinned env
inspect pinned_in_one_domain "${pinned[@]}" OMP_NUM_THREADS=2
inspect two_ranks "${pinned[@]}" "$mpirun" -n 2 --map-by numa:PE=2 --bind-to core
ask_doctor hardware_threads "$trainer" doctor --no-cuda --threads 8
ask_doctor a_rank_a_domain "$mpirun" -n 2 --map-by numa:PE=2 --bind-to core "$trainer" doctor --no-cuda
doctor=("$trainer" doctor --no-cuda)
ask_doctor siblings "$mpirun" --bind-to none -n 1 taskset -c 0,2 "${doctor[@]}" : \
  -n 1 taskset -c 1,3 "${doctor[@]}"
"""


@pytest.fixture(scope="module")
def guest(demo_data, tmp_path_factory):
    """Boots the guest once, and returns the output of each case by name."""
    needs("/usr/bin/qemu-system-x86_64")
    folder = tmp_path_factory.mktemp("numa")
    paths = {
        "trainer": TRAINER,
        "mpirun": MPIRUN,
        "data": demo_data / "train",
        "page_domains": ROOT / "build/tests/page_domains",
    }
    (folder / "cases.sh").write_text(
        "".join(f"{name}={quoted(path)}\n" for name, path in paths.items()) + SCRIPT
    )
    out = run([ROOT / "tests/numa-guest", "cases.sh"], folder, timeout=900).out
    return dict(re.findall(r"^== (\w+)\n(.*?)(?=^== |\Z)", out, re.M | re.S))


def mappings(text):
    return re.findall(r"^pages (\S+)", text, re.M)


def masks(text):
    return Counter(re.findall(r"^thread (\S+)", text, re.M))


@pytest.mark.parametrize("case", ["pinned", "unpinned"])
def test_every_16_mb_of_a_rank_on_two_domains_lie_in_both(guest, case):
    found = mappings(guest[case])
    assert max(map(len, found)) > 3 * SAMPLES_IN_16_MB, guest[case]
    for pages in found:
        for first in range(len(pages) - SAMPLES_IN_16_MB + 1):
            window = pages[first : first + SAMPLES_IN_16_MB]
            assert min(window.count("0"), window.count("1")) > SAMPLES_IN_16_MB / 3, pages


def test_memory_stays_in_the_one_domain_that_has_the_threads(guest):
    assert set("".join(mappings(guest["pinned_in_one_domain"]))) == {"0"}
    ranks = guest["two_ranks"].split("process ")[1:]
    assert sorted(set(max(mappings(rank), key=len)) for rank in ranks) == [{"0"}, {"1"}]


def test_a_rank_has_a_thread_for_each_core_and_not_for_each_hardware_thread(guest):
    for case, threads in [("pinned", 4), ("unpinned", 4), ("two_ranks", 2)]:
        assert f'"threads_per_rank": {threads}' in guest[case] and '"oversubscribed": false' in guest[case]


def test_pinned_threads_have_a_core_each_and_helpers_all_of_the_ranks(guest):
    # The six helpers are the watchdog, the lock on the record, one thread that decodes and three that read.
    assert masks(guest["pinned"]) == {"0-1": 1, "2-3": 1, "4-5": 1, "6-7": 1, "0-7": 6}
    first, second = map(masks, guest["two_ranks"].split("process ")[1:])
    for rank, (one_core, other_core, both) in [
        (first, ("0-1", "2-3", "0-3")),
        (second, ("4-5", "6-7", "4-7")),
    ]:
        assert rank.pop(one_core) == rank.pop(other_core) == 1 and rank.keys() == {both}, guest["two_ranks"]


def test_the_doctors_advice_on_binding(guest):
    assert "runs 8 threads on 4 core(s)" in guest["hardware_threads"]
    assert "spans 2 NUMA domains" in guest["hardware_threads"]
    assert re.fullmatch(r"ok +binding: every rank has its own cores.*\n", guest["a_rank_a_domain"])
    assert "ranks 0 and 1 have hardware threads of one core" in guest["siblings"]
    assert "2 of 4 cores on guest are idle" in guest["siblings"]
