"""Training a small network on made-up data, on the GPU if there is one."""

import argparse
import time

import nvtx
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--clip", action="store_true", help="make the optimizer do more work")
    options = parser.parse_args()

    torch.manual_seed(0)
    device, batch, width = "cuda" if torch.cuda.is_available() else "cpu", 256, 512
    layers = [torch.nn.Linear(width, width), torch.nn.GELU(), torch.nn.Linear(width, 10)]
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.AdamW(model.parameters())

    started = time.perf_counter()
    with nvtx.annotate("training"):  # phasewatch.toml records only this
        for step in range(options.steps):
            with nvtx.annotate(f"step {step}"):  # the number is folded away
                with nvtx.annotate("load"):
                    inputs = torch.randn(batch, width).to(device)
                    labels = inputs[:, :10].argmax(dim=1)
                with nvtx.annotate("forward"):
                    loss = torch.nn.functional.cross_entropy(model(inputs), labels)
                with nvtx.annotate("backward"):  # launched from autograd's own thread
                    loss.backward()
                with nvtx.annotate("optimizer"):
                    if options.clip:
                        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                    optimizer.step()
                    optimizer.zero_grad()
        final = loss.item()  # waits for the GPU
    print(
        f"loss {final:.3f}, {options.steps * batch / (time.perf_counter() - started):.0f} samples/s"
    )


if __name__ == "__main__":
    main()
