"""The lane table, through which one launch serves any number of relations.

Each lane is a row of int64 values. Arrays appear by address, 0 where absent, so relations are
never copied into a common buffer and one compiled kernel serves every index dtype.
"""

# Fixed for a graph and a sampler.
INDPTR = 0
INDICES = 1
EIDS = 2
WIDE = 3  # whether those three arrays are int64, not int32
NUM_ROWS = 4
NUM_REACHED = 5
TIMES = 6
MASSES = 7
GUIDE = 8
WEIGHTS = 9
WIDE_WEIGHTS = 10  # whether the weights are float64, not float32
FANOUT = 11
PICK = 12
REPEAT = 13
STREAM = 14

# The frontier.
ROWS = 15
COUNTERS = 16
EARLIEST = 17
LATEST = 18
COPIES = 19
SIZE = 20

# The rest of one call.
EXCLUDED = 21
EXCLUDED_MASSES = 22
NUM_EXCLUDED = 23
KEY = 24
FIRST_POINTER = 25  # where the lane starts in the output's pointers
FIRST_EDGE = 26  # and in its edges
NUM_SLOTS = 27
MEMBERS = 28  # for induced edges on a GPU: sorted ids, and where each stood before
MEMBER_PLACES = 29
NUM_MEMBERS = 30

COUNT = 32  # even, so that every lane is aligned alike

# Values of PICK.
UNIFORM = 0
LAST = 1  # from the end of a sorted row backwards
WEIGHTED = 2
HEAVIEST = 3  # by weight, in a row that is sorted by something else

# Values of REPEAT.
NEVER = 0
CYCLE = 1  # once every edge has been taken, start again
FREELY = 2

# Rounding moves each edge's mass by less than 1. Where the edges left average less than
# 2 ** PRECISION_BITS that could show, so the draw reads the weights themselves.
MASS_BITS = 62
PRECISION_BITS = 20
