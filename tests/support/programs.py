"""Small real programs to run under nsys."""

SLEEPER = """
import sys, time, nvtx
def main(flux_ms):
    for _ in range(20):
        with nvtx.annotate("step"):
            with nvtx.annotate("flux"):
                time.sleep(flux_ms / 1000)
            with nvtx.annotate("update"):
                time.sleep(0.003)
if __name__ == "__main__":
    main(float(sys.argv[1]))
"""

ONE_RANGE = "import nvtx, os, sys, time; nvtx.annotate('work')(time.sleep)(0.01)"


def table(flux):
    """What a case with `table = true` prints."""
    return f"phase,seconds\nflux,{flux}.000\nupdate,50.000\n"


def script(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return file


def failing_nsys(nsys, folder, failures, when="/rank0", after_the_program=False):
    """The real nsys, but its first lines that hold `when` fail, as they do on a busy machine.

    Each of those lines adds a character to the file `nsys-starts`.
    """
    real, starts = f'{nsys.program} "$@"', folder / "nsys-starts"
    report = 'for word; do [ "$last" = -o ] && rm "$word".*rep; last=$word; done;'
    run = f"{real} || {real}; {report}" if after_the_program else ""
    fail = f"[ $(wc -l < '{starts}') -le {failures} ] && {{ {run} echo End of file; exit 1; }}"
    counted = f"case \"$*\" in profile*{when}*) echo >> '{starts}'; {fail};; esac"
    return script(folder / "failing-nsys", f"{counted}\nexec {real}")


def python(code):
    """A case's `command`, in TOML."""
    return f"command = ['python', '-c', '''{code} ''']"
