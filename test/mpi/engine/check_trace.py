"""Checks a trace of the test suite: check_trace.py late|stalled RANKS FILE..."""

import json
import sys
from itertools import pairwise

# Each byte that is not UTF-8 stands for the character of the same number.
NAME = 'a"b\\c\nd%s%n\xe9\xff\xe2\x82'


def add_calls(calls, path):
    with open(path, encoding="utf-8") as file:
        events = json.load(file)["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["ph"] == "M"}
    tracks = {}
    for event in events:
        if event["ph"] == "X":
            calls[int(names[event["pid"]].split()[1])].append(event)
            tracks.setdefault((event["pid"], event["tid"]), []).append(event)
    # Viewers drop slices that overlap on one track. A double holds these times to 0.25 us.
    for track in tracks.values():
        for before, after in pairwise(track):
            assert 0 <= before["dur"] <= after["ts"] - before["ts"] + 1, (before, after)


def calls_by_rank(paths, ranks):
    calls = [[] for _ in range(ranks)]
    for path in paths:
        add_calls(calls, path)
    return calls


def check_late(calls):
    assert all(len(own) == 256 for own in calls)
    *others, late = (own[-3] for own in calls)
    for call in [*others, late]:
        assert call["name"] == "iallgather"
        assert call["args"] == {
            "communicator": NAME,
            "call": "call 301",
            "arguments": "16 bytes a rank",
            "finished": True,
        }, call
    for call in others:
        assert call["ts"] + 90_000 < late["ts"] < call["ts"] + call["dur"], (call, late)


def check_stalled(calls):
    *others, late = (own[-1] for own in calls)
    assert late["name"] == "barrier" and late["args"]["finished"], late
    for call in others:
        assert call["name"] == "allreduce" and not call["args"]["finished"], call


if __name__ == "__main__":
    check = {"late": check_late, "stalled": check_stalled}[sys.argv[1]]
    check(calls_by_rank(sys.argv[3:], int(sys.argv[2])))
