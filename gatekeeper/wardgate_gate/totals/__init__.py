"""Secure aggregation by file: the coordinator adds masked replies, and learns only their sum.

Nothing here reads a file, a clock or the store. docs/formats.md specifies every byte.

Invariants:
- One masked reply is uniformly random to anyone who lacks a neighbour's key (`masks.py`).
- The masks cancel only in the sum of all the members' replies to one task, under one list of members.
- That sum holds each block twice: with noise, and exactly. Each copy is under a pad, whose key opens only where the
  network's counts allow it (`lock.py`). An exact copy may also carry noise that only further locks take off.
- No mask, pad or lock serves two contents: each derives from the task, the members' commitments and the layout.
- A sum that does not pass its checksum is refused, never used.
"""
