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


def failing_nsys(nsys, folder, failures, when="/rank0", after_the_program=False, status=0):
    """The real nsys, but the first of its command lines that hold `when` lose their agent.

    As in real failures, there is no report, and a process stays behind with the output open.
    """
    real, starts = f'{nsys.program} "$@"', folder / "nsys-starts"
    report = '"$(echo "$word" | sed s/%%/%/g)".nsys-rep'
    lose = f'for word; do [ "$last" = -o ] && rm {report}; last=$word; done;'
    left = f"{real} || {real}; {lose}" if after_the_program else "sleep 600 &"
    fail = f"{left} echo End of file; exit {status};"
    count = f"echo >> '{starts}'; [ $(wc -l < '{starts}') -le {failures} ]"
    chosen = f'case "$*" in profile*{when}*) {count} && {{ {fail} }};; esac'
    return script(folder / "failing-nsys", f"{chosen}\nexec {real}")


def python(code):
    """A case's `command`, in TOML."""
    return f"command = ['python', '-c', '''{code} ''']"
