"""Times `backplane infer` beside ONNX Runtime, and `backplane train`'s step beside PyTorch's.

The two sides take turns, on the same threads, and a ratio is the median over the turns of Backplane's
time over the peer's. With --cuda, both peers are PyTorch with CUDA graphs: torchvision's ResNet-50 in f16,
which the one model given must be too, and the training step.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[], object]
SAMPLING_SECONDS = 0.5
BATCH = 128


def median_seconds(work: Work) -> float:
    work()
    times: list[float] = []
    while sum(times) < SAMPLING_SECONDS or len(times) < 6:
        begin = time.perf_counter()
        work()
        times.append(time.perf_counter() - begin)
    time.sleep(0.2)  # for its threads to stop spinning
    return statistics.median(times)


def backplane_seconds(command: list[str]) -> float:
    finished = subprocess.run([*command, "--json", "-"], capture_output=True, text=True, check=False)
    if finished.returncode != 0:
        sys.exit(finished.stderr)
    return float(json.loads(finished.stdout)["results"][0]["iteration_seconds"]["median"])


def onnx_runtime(model: str, threads: int) -> Work:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    inputs = {}
    for given in session.get_inputs():
        shape = [extent if isinstance(extent, int) else 1 for extent in given.shape]
        inputs[given.name] = random.uniform(-1, 1, shape).astype(np.float32)
    return lambda: session.run(None, inputs)


def captured(work: Work) -> Work:
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    replay: Work = graph.replay
    return replay


def torch_resnet() -> Work:
    import torch
    import torchvision

    network = torchvision.models.resnet50().eval().half().cuda().to(memory_format=torch.channels_last)
    request = torch.rand(1, 3, 224, 224)
    image = request.half().cuda().to(memory_format=torch.channels_last)
    answer = torch.empty(1, 1000, device="cuda")
    with torch.no_grad():
        replay = captured(lambda: answer.copy_(network(image)))
    return lambda: (image.copy_(request), replay(), answer.cpu())


def torch_training(threads: int, cuda: bool) -> Work:
    import torch
    from torch import nn

    torch.set_num_threads(threads)
    torch.backends.cudnn.allow_tf32 = False
    device = "cuda" if cuda else "cpu"
    layers: list[Any] = []
    for channels, filters in ((1, 32), (32, 64)):
        layers += [nn.Conv2d(channels, filters, 3), nn.ReLU(), nn.MaxPool2d(2)]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1600, 10))
    network = network.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True, capturable=cuda)
    batch = torch.rand(BATCH, 1, 28, 28), torch.randint(10, (BATCH,))
    images, labels = (part.to(device) for part in batch)
    loss = torch.zeros((), device=device)

    def step() -> None:
        optimizer.zero_grad()
        value = nn.functional.cross_entropy(network(images), labels)
        value.backward()
        optimizer.step()
        loss.copy_(value.detach())

    if not cuda:
        return step
    replay = captured(step)
    return lambda: (images.copy_(batch[0]), labels.copy_(batch[1]), replay(), loss.item())


def race(name: str, command: list[str], peer: Work, backends: list[str], turns: int) -> None:
    theirs: list[float] = []
    ours: dict[str, list[float]] = {backend: [] for backend in backends}
    for _ in range(turns):
        theirs.append(median_seconds(peer))
        for backend, times in ours.items():
            times.append(backplane_seconds([*command, "--backend", backend]))
    print(f"{name}: the peer takes {1e3 * statistics.median(theirs):.3g} ms")
    for backend, times in ours.items():
        ratio = statistics.median(own / other for own, other in zip(times, theirs, strict=True))
        print(f"  {backend:8} {1e3 * statistics.median(times):8.3g} ms  {ratio:.2f} of its time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="ONNX files whose inputs are f32")
    parser.add_argument("--program", default="build/bin/backplane")
    parser.add_argument("--data", help="a folder for `train`; without it, no training step is timed")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--cuda", action="store_true")
    arguments = parser.parse_args()
    backends = ["cuda"] if arguments.cuda else ["openmp", "cpu"]
    threads = ["--threads", str(arguments.threads)]

    for model in arguments.models:
        command = [
            arguments.program,
            "infer",
            model,
            *threads,
            "--type",
            "f16" if arguments.cuda else "model",
        ]
        peer = torch_resnet() if arguments.cuda else onnx_runtime(model, arguments.threads)
        race(model, command, peer, backends, arguments.turns)
    if arguments.data:
        command = [arguments.program, "train", "--data", arguments.data, "--epochs", "1", *threads]
        peer = torch_training(arguments.threads, arguments.cuda)
        race("a training step", command, peer, backends, arguments.turns)


if __name__ == "__main__":
    main()
