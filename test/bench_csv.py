"""For bench/compare: prints the median CPU seconds that pyarrow takes to read a CSV from stdin, on one thread."""

import statistics
import sys
import time

import pyarrow as pa
import pyarrow.csv

text, took = pa.py_buffer(sys.stdin.buffer.read()), []
for _ in range(21):
    began = time.process_time()
    pyarrow.csv.read_csv(text, read_options=pyarrow.csv.ReadOptions(use_threads=False))
    took.append(time.process_time() - began)
print(statistics.median(took))
