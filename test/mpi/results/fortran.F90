! Every served collective from Fortran. Define USE_MPI_F08, USE_MPI or neither, for mpif.h, and
! HAVE_REAL16 if Open MPI has that type. Rank 0 prints a line for each call.
#ifdef USE_MPI_F08
#define HANDLE(name) type(name)
#else
#define HANDLE(name) integer
#endif

module checks
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env
#if defined(USE_MPI_F08)
    use mpi_f08
    implicit none
#elif defined(USE_MPI)
    use mpi
    implicit none
#else
    implicit none
    include 'mpif.h'
#endif
    integer, parameter :: n = 300
    integer :: rank, ranks, e

contains

    subroutine check(holds, collective, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: collective, what

        if (.not. holds) then
            write (error_unit, '(4a)') 'FAIL: ', collective, ', ', what
            error stop
        end if
        if (rank == 0) write (*, '(4a)') 'right: ', collective, ', ', what
    end subroutine

    subroutine finish(request)
        HANDLE(MPI_Request) :: request

        call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    end subroutine

    ! What that rank contributes.
    pure function values(owner, count)
        integer, intent(in) :: owner, count
        integer :: values(count), i

        values = [((owner + 1)*i, i=1, count)]
    end function

    pure function sums(first, count)
        integer, intent(in) :: first, count
        integer :: sums(count), i

        sums = [(ranks*(ranks + 1)/2*i, i=first + 1, first + count)]
    end function

    subroutine gathers()
        integer, asynchronous :: own(n), whole(n*ranks), ragged(ranks*(ranks + 1)/2)
        integer :: counts(ranks), starts(ranks), expected(n*ranks), r
        HANDLE(MPI_Request) :: request

        own = values(rank, n)
        expected = [(values(r, n), r=0, ranks - 1)]
        whole = 0
        call MPI_Allgather(own, n, MPI_INTEGER, whole, n, MPI_INTEGER, MPI_COMM_WORLD, e)
        call check(all(whole == expected), 'allgather', 'blocking')
        whole = 0
        whole(rank*n + 1:rank*n + n) = own
        call MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, whole, n, MPI_INTEGER, &
                            MPI_COMM_WORLD, request, e)
        call finish(request)
        call check(all(whole == expected), 'allgather', 'nonblocking, in place')

        counts = [(r, r=1, ranks)]
        starts = [(r*(r - 1)/2, r=1, ranks)]
        ragged = 0
        ragged(starts(rank + 1) + 1:starts(rank + 1) + rank + 1) = own(:rank + 1)
        call MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, ragged, counts, starts, &
                            MPI_INTEGER, MPI_COMM_WORLD, e)
        call check(all(ragged == [(values(r, r + 1), r=0, ranks - 1)]), 'allgather', 'ragged')
        ragged = 0
        call MPI_Iallgatherv(own, rank + 1, MPI_INTEGER, ragged, counts, starts, MPI_INTEGER, &
                             MPI_COMM_WORLD, request, e)
        call finish(request)
        call check(all(ragged == [(values(r, r + 1), r=0, ranks - 1)]), 'allgather', &
                   'ragged, nonblocking')
    end subroutine

    subroutine reductions()
        integer, asynchronous :: whole(n*ranks), own(n)
        integer :: counts(ranks), start, r
        HANDLE(MPI_Request) :: request

        whole = values(rank, n*ranks)
        call MPI_Reduce_scatter_block(whole, own, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
        call check(all(own == sums(rank*n, n)), 'reduce_scatter', 'blocking')
        call MPI_Ireduce_scatter_block(MPI_IN_PLACE, whole, n, MPI_INTEGER, MPI_SUM, &
                                       MPI_COMM_WORLD, request, e)
        call finish(request)
        call check(all(whole(:n) == sums(rank*n, n)), 'reduce_scatter', 'nonblocking, in place')

        counts = [(r, r=1, ranks)]
        start = sum(counts(:rank))
        whole = values(rank, n*ranks)
        own = 0
        call MPI_Ireduce_scatter(whole, own, counts, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                                 request, e)
        call finish(request)
        call check(all(own(:rank + 1) == sums(start, rank + 1)), 'reduce_scatter', &
                   'ragged, nonblocking')
        call MPI_Reduce_scatter(MPI_IN_PLACE, whole, counts, MPI_INTEGER, MPI_SUM, &
                                MPI_COMM_WORLD, e)
        call check(all(whole(:rank + 1) == sums(start, rank + 1)), 'reduce_scatter', 'ragged')

        own = values(rank, n)
        call MPI_Allreduce(own, whole, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, e)
        call check(all(whole(:n) == sums(0, n)), 'allreduce', 'blocking')
        call MPI_Iallreduce(MPI_IN_PLACE, own, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, e)
        call finish(request)
        call check(all(own == sums(0, n)), 'allreduce', 'nonblocking, in place')
    end subroutine

    subroutine broadcasts_and_barriers()
        integer, volatile :: own(n)
        double precision, volatile :: scale
        integer(MPI_ADDRESS_KIND) :: addresses(2)
        HANDLE(MPI_Datatype) :: both
        HANDLE(MPI_Request) :: request

        own = values(rank, n)
        call MPI_Ibcast(own, n, MPI_INTEGER, 0, MPI_COMM_WORLD, request, e)
        call finish(request)
        call check(all(own == values(0, n)), 'bcast', 'nonblocking')

        own = values(rank, n)
        scale = rank
        call MPI_Get_address(own, addresses(1), e)
        call MPI_Get_address(scale, addresses(2), e)
        call MPI_Type_create_struct(2, [n, 1], addresses, [MPI_INTEGER, MPI_DOUBLE_PRECISION], &
                                    both, e)
        call MPI_Type_commit(both, e)
        call MPI_Bcast(MPI_BOTTOM, 1, both, ranks - 1, MPI_COMM_WORLD, e)
        call check(all(own == values(ranks - 1, n)) .and. scale == ranks - 1, 'bcast', 'MPI_BOTTOM')
        call MPI_Type_free(both, e)

        call MPI_Barrier(MPI_COMM_WORLD, e)
        call check(e == MPI_SUCCESS, 'barrier', 'blocking')
        call MPI_Ibarrier(MPI_COMM_WORLD, request, e)
        call finish(request)
        call check(e == MPI_SUCCESS, 'barrier', 'nonblocking')
    end subroutine

! The inputs are expressions in r, and each expected result is Fortran's own, over all ranks.
#define REDUCE(declaration, datatype, operation, intrinsic, input) \
    block; declaration :: x(n); integer :: r; r = rank; x = input; \
    call MPI_Allreduce(MPI_IN_PLACE, x, n, datatype, operation, MPI_COMM_WORLD, e); \
    call check(all(x SAME intrinsic([(input, r=0, ranks - 1)])), 'allreduce', line(__LINE__)); \
    end block

    function line(number)
        integer, intent(in) :: number
        character(9) :: line

        write (line, '(a, i0)') 'line ', number
    end function

    function matching(class, bytes)
        integer, intent(in) :: class, bytes
        HANDLE(MPI_Datatype) :: matching

        call MPI_Type_match_size(class, bytes, matching, e)
    end function

    subroutine numbers()
        integer, parameter :: extended = selected_real_kind(18)
        HANDLE(MPI_Datatype) :: of_18_digits

#define SAME ==
        call MPI_Type_create_f90_real(18, MPI_UNDEFINED, of_18_digits, e)
        REDUCE(real(extended), of_18_digits, MPI_SUM, sum, r + 1 + 2.0_extended**(-58))
        REDUCE(integer, MPI_INTEGER, MPI_MIN, minval, 1 - r)
        REDUCE(integer, MPI_INTEGER, MPI_BXOR, iparity, 5*r + 3)
        REDUCE(integer(int8), MPI_INTEGER1, MPI_MAX, maxval, int(1 - r, int8))
        REDUCE(integer(int16), MPI_INTEGER2, MPI_SUM, sum, int(300 - 700*r, int16))
        REDUCE(integer(int32), MPI_INTEGER4, MPI_PROD, product, -100 - r)
        REDUCE(integer(int64), MPI_INTEGER8, MPI_SUM, sum, 2_int64**40 - r)
        REDUCE(integer(int64), MPI_INTEGER8, MPI_MIN, minval, 2_int64**40*(1 - r))
        REDUCE(real, MPI_REAL, MPI_SUM, sum, r + 0.25)
        REDUCE(real(real32), MPI_REAL4, MPI_MAX, maxval, 0.5 - r)
        REDUCE(double precision, MPI_DOUBLE_PRECISION, MPI_SUM, sum, r + 2d0**(-40))
        REDUCE(real(real64), MPI_REAL8, MPI_PROD, product, r + 1.5d0)
        REDUCE(complex, MPI_COMPLEX, MPI_PROD, product, cmplx(r + 1, 2))
        REDUCE(complex(real32), MPI_COMPLEX8, MPI_SUM, sum, cmplx(r + 1, 2))
        REDUCE(complex(real64), MPI_DOUBLE_COMPLEX, MPI_PROD, product, cmplx(r + 1, 2, real64))
        REDUCE(complex(real64), MPI_COMPLEX16, MPI_SUM, sum, cmplx(r + 1, 2, real64))
#ifdef HAVE_REAL16
        ! These need more bits than x87's long double has.
        REDUCE(real(real128), MPI_REAL16, MPI_SUM, sum, r + 1 + 2.0_real128**(-100))
        REDUCE(real(real128), MPI_REAL16, MPI_MAX, maxval, 1 + r*2.0_real128**(-100))
        REDUCE(real(real128), MPI_REAL16, MPI_MIN, minval, 0.5_real128 - r)
        REDUCE(real(real128), MPI_REAL16, MPI_PROD, product, r + 1.5_real128)
        REDUCE(complex(real128), MPI_COMPLEX32, MPI_SUM, sum, cmplx(r + 1, 2, real128))
        REDUCE(complex(real128), MPI_COMPLEX32, MPI_PROD, product, cmplx(r + 1, 2, real128))
        REDUCE(real(real128), matching(MPI_TYPECLASS_REAL, 16), MPI_SUM, sum, r + 1.5_real128)
        REDUCE(complex(real128), matching(MPI_TYPECLASS_COMPLEX, 32), MPI_SUM, sum, cmplx(r + 1, 2, real128))
#endif
#undef SAME
    end subroutine

    subroutine logicals()
#define SAME .eqv.
        REDUCE(logical, MPI_LOGICAL, MPI_LAND, all, r /= 1)
        REDUCE(logical, MPI_LOGICAL, MPI_LAND, all, r >= 0)
        REDUCE(logical, MPI_LOGICAL, MPI_LOR, any, r == 1)
        REDUCE(logical, MPI_LOGICAL, MPI_LXOR, parity, r < 2)
#undef SAME
    end subroutine

    ! All ranks but the first tie, and the lowest index wins.
    subroutine locations()
        integer :: whole(2)
        real :: single(2)
        double precision :: double(2)

        whole = [min(rank, 1), ranks - rank]
        single = [-min(rank, 1), -rank]
        double = whole
        call MPI_Allreduce(MPI_IN_PLACE, whole, 1, MPI_2INTEGER, MPI_MAXLOC, MPI_COMM_WORLD, e)
        call check(all(whole == [1, 1]), 'allreduce', '2INTEGER')
        call MPI_Allreduce(MPI_IN_PLACE, single, 1, MPI_2REAL, MPI_MINLOC, MPI_COMM_WORLD, e)
        call check(all(single == [-1, 1 - ranks]), 'allreduce', '2REAL')
        call MPI_Allreduce(MPI_IN_PLACE, double, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, &
                           MPI_COMM_WORLD, e)
        call check(all(double == [1, 1]), 'allreduce', '2DOUBLE_PRECISION')
    end subroutine

    ! Joins decimal digits, which is associative but does not commute.
#ifdef USE_MPI_F08
    subroutine join(left_address, right_address, count, datatype)
        type(c_ptr), value :: left_address, right_address
        integer :: count
        type(MPI_Datatype) :: datatype
        integer, pointer :: left(:), right(:)

        call c_f_pointer(left_address, left, [count])
        call c_f_pointer(right_address, right, [count])
#else
    subroutine join(left, right, count, datatype)
        integer :: count, left(count), right(count), datatype

#endif
        if (datatype /= MPI_INTEGER) error stop 'FAIL: the operation got no Fortran handle'
        right = left*10**(1 + int(log10(real(right)))) + right
    end subroutine

    subroutine user_operation()
        integer, asynchronous :: own(n), whole(n*ranks)
        integer :: expected, r
        HANDLE(MPI_Op) :: operation
        HANDLE(MPI_Request) :: request

        expected = sum([(r*10**(ranks - r), r=1, ranks)])
        call MPI_Op_create(join, .false., operation, e)
        own = rank + 1
        call MPI_Allreduce(MPI_IN_PLACE, own, n, MPI_INTEGER, operation, MPI_COMM_WORLD, e)
        call check(all(own == expected), 'allreduce', 'user operation')
        own = 0
        whole = rank + 1
        call MPI_Ireduce_scatter_block(whole, own, n, MPI_INTEGER, operation, MPI_COMM_WORLD, &
                                       request, e)
        call MPI_Op_free(operation, e)
        call finish(request)
        call check(all(own == expected), 'reduce_scatter', 'user operation, freed while pending')
    end subroutine
end module

program collectives
    use checks
    implicit none

    call MPI_Init(e)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
    call gathers()
    call reductions()
    call broadcasts_and_barriers()
    call logicals()
    call locations()
    call user_operation()
    call numbers()
    call MPI_Finalize(e)
end program
