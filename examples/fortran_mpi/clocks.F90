! Named clocks, as climate models have them. With -DUSE_NVTX each also opens an NVTX range, and no
! call site changes.
module clocks
  use iso_c_binding, only: c_char, c_null_char
  use iso_fortran_env, only: int64
  implicit none
  private
  public :: clock, clock_begin, clock_end, clock_seconds

  type :: clock
    character(len=32) :: name
    integer(int64) :: began = 0, ticks = 0
  end type

#ifdef USE_NVTX
  interface
    subroutine range_push(name) bind(c)
      import :: c_char
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
    subroutine range_pop() bind(c)
    end subroutine
  end interface
#endif

contains

  subroutine clock_begin(this)
    type(clock), intent(inout) :: this
#ifdef USE_NVTX
    call range_push(trim(this%name) // c_null_char)
#endif
    call system_clock(this%began)
  end subroutine

  subroutine clock_end(this)
    type(clock), intent(inout) :: this
    integer(int64) :: now
    call system_clock(now)
    this%ticks = this%ticks + now - this%began
#ifdef USE_NVTX
    call range_pop()
#endif
  end subroutine

  real function clock_seconds(this)
    type(clock), intent(in) :: this
    integer(int64) :: rate
    call system_clock(count_rate=rate)
    clock_seconds = real(this%ticks) / real(rate)
  end function

end module
