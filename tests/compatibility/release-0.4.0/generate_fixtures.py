"""Writes run.zip into the working directory. Run it with release 0.4.0 (commit 8ea3507) on the module search path."""

import shutil
import subprocess
import sys

import torch
from torch import nn


def run_module(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True)


if __name__ == "__main__":
    run_module("render_worker", "render", "run/dataset", "--identities", 4, "--pairs", 2, "--size", 32, "--masks")
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 4, 4), nn.PReLU(8), nn.Flatten(), nn.Linear(512, 16)]
    program = torch.onnx.export(nn.Sequential(*layers).eval(), (torch.zeros(1, 3, 32, 32),))
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with paths
    program.save("run/net.onnx")
    command = ["recognition.train", "--init", "run/net.onnx", "--data", "run/dataset", "--device", "cpu"]
    command += ["--set", "batch_size=8", "--set", "shots=2", "--set", "precision=float32"]
    run_module(*command, "--out", "run/run", "--set", "stages.whole.epochs=1")
    shutil.copytree("run/run", "resumed")
    run_module(*command, "--out", "resumed", "--set", "stages.whole.epochs=3")
    shutil.copy("resumed/metrics.csv", "run/resumed_metrics.csv")
    shutil.rmtree("run/run/tensorboard")  # its file names contain the host name
    shutil.make_archive("run", "zip", "run")
