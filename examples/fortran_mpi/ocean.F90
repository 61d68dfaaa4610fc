! A tracer carried by a current and diffused, on a periodic ocean cut into a strip for each rank.
! With SLOW_RANK=N in the environment, that rank computes its advection three times.
program ocean
  use mpi  ! tracing MPI crashes MPICH's mpi_f08
  use clocks
  implicit none

  integer, parameter :: nx = 512, ny = 256, steps = 100
  real(8), parameter :: courant = 0.2d0, diffusivity = 0.05d0
  real(8), allocatable :: tracer(:, :), tendency(:, :)
  real(8) :: mass
  type(clock) :: stepping = clock("time step"), halo = clock("halo exchange"), &
                 advecting = clock("advection"), diffusing = clock("diffusion"), &
                 updating = clock("update")
  integer :: rank, ranks, error, step, pass, passes, i

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  passes = merge(3, 1, rank == slow_rank())

  allocate (tracer(0:nx + 1, 0:ny + 1), tendency(nx, ny))
  do i = 0, nx + 1
    tracer(i, :) = 1 + rank + sin(8 * atan(1d0) * i / nx)
  end do
  call MPI_Barrier(MPI_COMM_WORLD, error)  ! ranks start at different times

  do step = 1, steps
    call clock_begin(stepping)

    call clock_begin(halo)
    call exchange_halo()
    call clock_end(halo)

    call clock_begin(advecting)
    do pass = 1, passes
      call advect()
    end do
    call clock_end(advecting)

    call clock_begin(diffusing)
    tendency = tendency + diffusivity * (tracer(0:nx - 1, 1:ny) + tracer(2:nx + 1, 1:ny) &
               + tracer(1:nx, 0:ny - 1) + tracer(1:nx, 2:ny + 1) - 4 * tracer(1:nx, 1:ny))
    call clock_end(diffusing)

    call clock_begin(updating)
    tracer(1:nx, 1:ny) = tracer(1:nx, 1:ny) + tendency
    call clock_end(updating)

    call clock_end(stepping)
  end do

  call MPI_Reduce(sum(tracer(1:nx, 1:ny)), mass, 1, MPI_DOUBLE_PRECISION, MPI_SUM, 0, &
                  MPI_COMM_WORLD, error)
  if (rank == 0) print "(a, f9.6, a, f7.3, a)", "mean tracer", mass / (nx * ny * ranks), &
                       " after", clock_seconds(stepping), " s"
  call MPI_Finalize(error)

contains

  integer function slow_rank()
    character(len=8) :: text
    integer :: status
    call get_environment_variable("SLOW_RANK", text, status=status)
    slow_rank = -1
    if (status == 0) read (text, *) slow_rank
  end function

  subroutine exchange_halo()
    integer :: north, south
    north = modulo(rank + 1, ranks)
    south = modulo(rank - 1, ranks)
    tracer(0, :) = tracer(nx, :)
    tracer(nx + 1, :) = tracer(1, :)
    call MPI_Sendrecv(tracer(:, ny), nx + 2, MPI_DOUBLE_PRECISION, north, 0, &
                      tracer(:, 0), nx + 2, MPI_DOUBLE_PRECISION, south, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Sendrecv(tracer(:, 1), nx + 2, MPI_DOUBLE_PRECISION, south, 1, &
                      tracer(:, ny + 1), nx + 2, MPI_DOUBLE_PRECISION, north, 1, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end subroutine

  ! Upwind, in an eastward jet whose speed varies across the strip.
  subroutine advect()
    integer :: x, y
    do y = 1, ny
      do x = 1, nx
        tendency(x, y) = flux(x - 1, y) - flux(x, y)
      end do
    end do
  end subroutine

  real(8) function flux(x, y)
    integer, intent(in) :: x, y
    flux = courant * tracer(x, y) / sqrt(1 + (real(y, 8) / ny)**2 + 0.01d0 * tracer(x, y)**2)
  end function

end program
