"""The 2D compressible Euler equations, by the discontinuous Galerkin spectral element method.

A density wave crosses a periodic square, so the exact solution is known and the error is printed.
Runs on CuPy where there is a GPU, and on NumPy elsewhere.

    phasewatch run -o base.json -- python euler.py
    phasewatch run -o head.json -- python euler.py --slow "volume integral"
    phasewatch compare base.json head.json
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import nvtx

Array = Any  # NumPy's or CuPy's; a state is indexed [element row, element column, variable, y, x]

GAMMA = 1.4
VELOCITY = (0.3, 0.2)
CFL = 0.25
# Williamson's low-storage Runge-Kutta scheme of third order.
STAGES = ((0.0, 1 / 3), (-5 / 9, 15 / 16), (-153 / 128, 8 / 15))
# Gauss-Lobatto quadrature for cubic polynomials.
NODES = np.array([-1, -(0.2**0.5), 0.2**0.5, 1])
WEIGHTS = np.array([1, 5, 5, 1]) / 6
PHASES = ("time step size", "volume integral", "interface flux", "surface integral", "update")


def array_module() -> Any:
    try:
        import cupy

        return cupy if cupy.cuda.is_available() else np
    except (ImportError, RuntimeError):
        return np


xp = array_module()


@dataclass(frozen=True)
class Slowdown:
    """Real extra work: `phase` computes a share of the mesh again, in every `every`th step."""

    phase: str | None
    share: float
    every: int


def weak_derivative() -> Array:
    powers = np.vander(NODES, increasing=True)
    slopes = np.roll(powers, 1, axis=1) * np.arange(len(NODES))
    derivative = slopes @ np.linalg.inv(powers)
    return xp.asarray(derivative.T * WEIGHTS / WEIGHTS[:, None])


def primitives(u: Array) -> tuple[Array, Array, Array, Array]:
    density, vx, vy = u[:, :, 0], u[:, :, 1] / u[:, :, 0], u[:, :, 2] / u[:, :, 0]
    return density, vx, vy, (GAMMA - 1) * (u[:, :, 3] - 0.5 * density * (vx**2 + vy**2))


def flux(u: Array, axis: int) -> Array:
    _, *velocity, pressure = primitives(u)
    f = u * velocity[axis][:, :, None]
    f[:, :, 1 + axis] += pressure
    f[:, :, 3] += pressure * velocity[axis]
    return f


def wave_speed(u: Array) -> Array:
    density, vx, vy, pressure = primitives(u)
    return xp.maximum(abs(vx), abs(vy)) + xp.sqrt(GAMMA * pressure / density)


def lax_friedrichs(left: Array, right: Array, axis: int) -> Array:
    speed = xp.maximum(wave_speed(left), wave_speed(right))[:, :, None]
    return 0.5 * (flux(left, axis) + flux(right, axis) - speed * (right - left))


class Solver:
    def __init__(self, elements: int, slowdown: Slowdown) -> None:
        self.slowdown = slowdown
        self.width = 2 / elements
        self.points = xp.asarray(self.width * (np.arange(elements)[:, None] + (NODES + 1) / 2))
        self.derivative = weak_derivative()
        self.time, self.steps = 0.0, 0
        self.u = self.exact()

    def exact(self) -> Array:
        vx, vy = VELOCITY
        x, y = self.points[None, :, None, :], self.points[:, None, :, None]
        density = 1 + 0.5 * xp.sin(np.pi * (x + y - (vx + vy) * self.time))
        energy = 1 / (GAMMA - 1) + 0.5 * density * (vx**2 + vy**2)
        return xp.stack([density, density * vx, density * vy, energy], axis=2)

    def phase(self, name: str, kernel: Callable[..., Array], *fields: Array) -> Array:
        """Run a kernel inside an NVTX range. This is all that phasewatch needs from a program."""
        with nvtx.annotate(name):
            if name == self.slowdown.phase and (self.steps + 1) % self.slowdown.every == 0:
                rows = round(self.slowdown.share * len(self.u))
                for done in range(0, rows, len(self.u)):
                    kernel(*(field[: rows - done] for field in fields))
            return kernel(*fields)

    def volume_integral(self, u: Array) -> Array:
        return flux(u, 0) @ self.derivative.T + self.derivative @ flux(u, 1)

    @staticmethod
    def interface_flux(east: Array, beyond_east: Array, north: Array, beyond_north: Array) -> Array:
        return lax_friedrichs(east, beyond_east, 0), lax_friedrichs(north, beyond_north, 1)

    @staticmethod
    def surface_integral(du: Array, east: Array, north: Array) -> Array:
        du = du.copy()
        du[..., -1] -= east / WEIGHTS[-1]
        du[..., 0] += xp.roll(east, 1, axis=1) / WEIGHTS[0]
        du[..., -1, :] -= north / WEIGHTS[-1]
        du[..., 0, :] += xp.roll(north, 1, axis=0) / WEIGHTS[0]
        return du

    @nvtx.annotate("rhs")
    def rhs(self, u: Array) -> Array:
        du = self.phase("volume integral", self.volume_integral, u)
        with nvtx.annotate("prolong to interfaces"):
            east, beyond_east = u[..., -1].copy(), xp.roll(u[..., 0], -1, axis=1)
            north, beyond_north = u[..., -1, :].copy(), xp.roll(u[..., 0, :], -1, axis=0)
        fluxes = self.phase(
            "interface flux", self.interface_flux, east, beyond_east, north, beyond_north
        )
        du = self.phase("surface integral", self.surface_integral, du, *fluxes)
        with nvtx.annotate("Jacobian"):
            return du * (2 / self.width)

    @nvtx.annotate("time step")
    def step(self) -> None:
        speed = self.phase("time step size", lambda u: float(wave_speed(u).max()), self.u)
        dt = CFL * self.width / (len(NODES) * speed)
        k = xp.zeros_like(self.u)
        for a, b in STAGES:

            def update(u: Array, k: Array, du: Array, a: float = a, b: float = b) -> Array:
                k = a * k + dt * du
                return u + b * k, k

            self.u, k = self.phase("update", update, self.u, k, self.rhs(self.u))
        self.time += dt
        self.steps += 1

    @nvtx.annotate("analysis")
    def error(self) -> float:
        return float(abs(self.u - self.exact()).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--elements", type=int, default=20, help="along each side")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--slow", choices=PHASES, help="make this phase do more work")
    parser.add_argument("--by", type=float, default=0.5, help="share of its work that it repeats")
    parser.add_argument("--every", type=int, default=1, help="repeat it in every Nth step only")
    options = parser.parse_args()

    with nvtx.annotate("set-up"):
        # glibc gives large blocks back to the system until it has seen a larger one freed. Without
        # this, every temporary array faults its pages in again, and phases time the allocator.
        np.empty(30 << 20, dtype=np.uint8)
        solver = Solver(options.elements, Slowdown(options.slow, options.by, options.every))
    for _ in range(options.steps):
        solver.step()
    print(f"t = {solver.time:.4f} on {xp.__name__}: largest error {solver.error():.2e}")


if __name__ == "__main__":
    main()
