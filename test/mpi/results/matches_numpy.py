"""Checks mpi4py's collectives against NumPy. Run with -m mpi4py, so a failure ends the job."""

import numpy as np
from mpi4py import MPI
from numpy.testing import assert_array_equal

COMM = MPI.COMM_WORLD
OPERATIONS = [(MPI.SUM, np.add), (MPI.PROD, np.multiply), (MPI.MAX, np.maximum)]


def check_moves(rows):
    """Each rank owns one of the rows."""
    gathered = np.empty_like(rows)
    COMM.Iallgather(rows[COMM.rank], gathered).Wait()
    assert_array_equal(gathered, rows)

    ragged = [row[: row.size // (rank + 1)] for rank, row in enumerate(rows)]
    joined = np.empty_like(np.concatenate(ragged))
    COMM.Allgatherv(ragged[COMM.rank], [joined, [row.size for row in ragged]])
    assert_array_equal(joined, np.concatenate(ragged))

    row = rows[COMM.rank].copy()
    COMM.Bcast(row, root=COMM.size - 1)
    assert_array_equal(row, rows[-1])


def check_reductions(rows):
    for op, function in OPERATIONS:
        expected = function.reduce(rows, dtype=rows.dtype)

        total = rows[COMM.rank].copy()
        COMM.Allreduce(MPI.IN_PLACE, total, op)
        assert_array_equal(total, expected)

        shard = np.empty(total.size // COMM.size, rows.dtype)
        COMM.Ireduce_scatter_block(rows[COMM.rank], shard, op).Wait()
        assert_array_equal(shard, np.split(expected, COMM.size)[COMM.rank])


def check_matched_types() -> None:
    """Open MPI itself gives Fortran's quads for the sizes of these."""
    for dtype, typeclass in (
        (np.longdouble, MPI.TYPECLASS_REAL),
        (np.clongdouble, MPI.TYPECLASS_COMPLEX),
    ):
        rows = np.arange(1, 5 * COMM.size + 1).reshape(COMM.size, 5).astype(dtype)
        total = rows[COMM.rank].copy()
        COMM.Allreduce(MPI.IN_PLACE, [total, MPI.Datatype.Match_size(typeclass, total.itemsize)])
        assert_array_equal(total, rows.sum(axis=0))


def check_objects():
    """Pickled objects travel as a size and then ragged bytes."""
    names = ["x" * 1000 * rank for rank in range(COMM.size)]
    assert COMM.allgather(names[COMM.rank]) == names
    assert COMM.bcast(names if COMM.rank == 0 else None) == names


def main():
    random = np.random.default_rng(1)
    for dtype in (np.int32, np.int64, np.float32, np.float64):
        for shard in (1, 1000, 100_003):
            # Whole numbers are exact in any order.
            rows = random.integers(-9, 10, (COMM.size, COMM.size * shard)).astype(dtype)
            check_moves(rows)
            check_reductions(rows)
            COMM.Barrier()
    check_matched_types()
    check_objects()


if __name__ == "__main__":
    main()
