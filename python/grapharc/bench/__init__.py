"""The workloads and the harness behind `grapharc bench`, which the full benchmark suite extends.

A worker loads this folder beside 0.1.7 as well, so what it imports from outside must exist there too.
"""
