"""Reductions of a batched linear layer's outputs, with Numba kernels for the CPU.

A Q-learner needs one output per row: the largest, or that of a given action. Torch would write all
outputs, and in the backward pass a gradient that is zero except at that one.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gfnoma_env.simulator.jit.compiler import jit_entry


def argmax_columns(values: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return the argmax over axis 1 of `values[networks, outputs, batch]`, the first of any tie.

    Args:
        values: The batch axis is last, so that comparisons vectorise over it.
        bias: `[networks, outputs, 1]`, added to `values`.
    """
    if not values.is_cpu:
        return (values if bias is None else values + bias).argmax(1)
    num_networks, num_outputs, batch_size = values.shape
    offsets = np.zeros((num_networks, num_outputs, 1), np.float32) if bias is None else bias
    indices = np.zeros((num_networks, batch_size), np.int32)
    _call_kernel(_argmax_columns, values, offsets, np.empty(batch_size, np.float32), indices)
    return torch.from_numpy(indices.astype(np.int64))


def compute_selected_outputs(
    inputs: Tensor, weight: Tensor, bias: Tensor, indices: Tensor
) -> Tensor:
    """Return `(inputs @ weight + bias)[network, row, indices[network, row]]`, differentiably.

    Args:
        inputs: `[networks, batch, in]`.
        weight: `[networks, in, outputs]`.
        bias: `[networks, 1, outputs]`.
        indices: `[networks, batch]`, from 0 to `outputs` − 1.
    """
    if inputs.is_cpu:
        return _SelectedOutputs.apply(inputs, weight, bias, indices)
    return torch.baddbmm(bias, inputs, weight).gather(-1, indices[..., None]).squeeze(-1)


class _SelectedOutputs(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, indices: Tensor
    ) -> Tensor:
        context.arrays = [_to_array(each) for each in (inputs, weight.mT, bias, indices)]
        outputs = np.empty(indices.shape, np.float32)
        _call_kernel(_select_outputs, *context.arrays, outputs)
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight_rows, bias, indices = context.arrays
        gradients = np.empty_like(inputs), np.zeros_like(weight_rows), np.zeros_like(bias)
        arguments = inputs, weight_rows, indices, *output_gradients, *gradients
        _call_kernel(_accumulate_gradients, *arguments)
        input_gradient, weight_gradient, bias_gradient = map(torch.from_numpy, gradients)
        return input_gradient, weight_gradient.mT, bias_gradient, None


def _to_array(values: Tensor | np.ndarray) -> np.ndarray:
    if isinstance(values, Tensor):
        return np.ascontiguousarray(values.numpy(force=True))
    return values


def _call_kernel(load_kernel: Any, *arguments: Tensor | np.ndarray) -> None:
    arrays = [_to_array(argument) for argument in arguments]
    load_kernel(*arrays)(*arrays)


@jit_entry
def _argmax_columns(
    values: np.ndarray, bias: np.ndarray, maxima: np.ndarray, indices: np.ndarray
) -> None:
    for network in range(values.shape[0]):
        best_indices = indices[network]
        for row in range(len(maxima)):
            maxima[row] = -np.inf
        for output in range(values.shape[1]):
            candidates, offset = values[network, output], bias[network, output, 0]
            for row in range(len(maxima)):
                # Arithmetic instead of conditional stores, which are slow on some processors.
                value, maximum = candidates[row] + offset, maxima[row]
                index = np.int32(output) if value > maximum else np.int32(0)
                best_indices[row] = max(best_indices[row], index)
                maxima[row] = max(maximum, value)


@jit_entry
def _select_outputs(
    inputs: np.ndarray,
    weight_rows: np.ndarray,
    bias: np.ndarray,
    indices: np.ndarray,
    outputs: np.ndarray,
) -> None:
    for network in range(inputs.shape[0]):
        for row in range(inputs.shape[1]):
            index = np.uint64(indices[network, row])
            total = bias[network, 0, index]
            for unit in range(inputs.shape[2]):
                total += inputs[network, row, unit] * weight_rows[network, index, unit]
            outputs[network, row] = total


@jit_entry
def _accumulate_gradients(
    inputs: np.ndarray,
    weight_rows: np.ndarray,
    indices: np.ndarray,
    output_gradient: np.ndarray,
    input_gradient: np.ndarray,
    weight_gradient: np.ndarray,
    bias_gradient: np.ndarray,
) -> None:
    for network in range(inputs.shape[0]):
        for row in range(inputs.shape[1]):
            index, gradient = np.uint64(indices[network, row]), output_gradient[network, row]
            bias_gradient[network, 0, index] += gradient
            for unit in range(inputs.shape[2]):
                input_gradient[network, row, unit] = gradient * weight_rows[network, index, unit]
                weight_gradient[network, index, unit] += gradient * inputs[network, row, unit]
