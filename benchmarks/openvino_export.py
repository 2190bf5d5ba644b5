"""Runs optimum-cli, OpenVINO's own way to convert a checkpoint, in the peer's venv."""

import torch

# The converter calls these by their public names, which PyTorch has withdrawn.
vars(torch.jit).setdefault("trace", torch.jit._trace.trace)
vars(torch.jit).setdefault("script", torch.jit._script.script)

if __name__ == "__main__":
    from optimum.commands.optimum_cli import main

    main()
