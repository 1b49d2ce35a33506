"""A model as one ONNX file, from [0, 1] pixels to logits, which is written only if ONNX Runtime agrees with PyTorch."""

import copy
import io
import json
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from timm.data import resolve_input_data_config
from torch import Tensor, fx, nn

from timm_freq.adversarial import PixelModel
from timm_freq.errors import InputError
from timm_freq.files import replacing
from timm_freq.models import label_names

TOLERANCE = 1e-4  # Absolute, whatever the logits' size: it is their differences that make the probabilities.
OPSET = 18
INPUT, OUTPUT = "pixels", "logits"
_PREPROCESSING = ("input_size", "interpolation", "crop_pct", "crop_mode")  # The graph applies mean and std itself.


def export_onnx(model: nn.Module, path: Path) -> float:
    """Write a timm model to `path`, and return the largest difference between the file's logits and the model's.

    The file maps fp32 pixels (batch, C, H, W) in [0, 1] to logits, at the model's own input size. `model` is unchanged,
    and so is `path` if the export or its check fails.
    """
    with _quiet():
        _require_extra()
        frozen = PixelModel(copy.deepcopy(model)).eval().requires_grad_(False)
        frozen.to("cpu", torch.float32, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        images = probe_images(resolve_input_data_config(model)["input_size"])
        try:
            content = _convert(frozen, images[:2], _metadata(model))
            batches = [images, images[:1]]  # Neither has the traced size, and tracing assumes that a batch is not 1.
            expected = torch.cat([frozen(batch) for batch in batches])
            difference = float((_run(content, batches) - expected).abs().max())
        except Exception as error:  # torch.export, onnxscript, protobuf and ONNX Runtime share no base class.
            raise InputError(f"cannot export this model to ONNX: {_reason(error)}") from error
    if not expected.isfinite().all():
        raise InputError("cannot check an ONNX export of this model: its logits in PyTorch are not all finite")
    if not difference <= TOLERANCE:
        raise InputError(
            f"ONNX Runtime differs from PyTorch by {difference:.2e} on logits of up to {expected.abs().max():.3g}; "
            f"the limit is {TOLERANCE:.0e}, so no file was written"
        )
    with replacing(path) as file:
        file.write(content)
    return difference


def probe_images(input_size: Sequence[int]) -> Tensor:
    """(8, C, H, W): fixed tiles and clouds, from coarse to fine, for which GAS chooses different radii."""
    channels, *size = input_size
    generator = torch.Generator().manual_seed(0)
    patterns = [("nearest", side) for side in (2, 3, 4, 6, 8)] + [("bicubic", side) for side in (3, 12, max(size))]
    images = [
        F.interpolate(torch.rand(1, channels, side, side, generator=generator), size, mode=mode)
        for mode, side in patterns
    ]
    return torch.cat(images).clamp(0, 1)


def _require_extra() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or ONNX Runtime reports each session to its maker.
    try:
        import onnx, onnxruntime, onnxscript  # noqa: E401, F401, I001, PLC0415
    except ImportError as error:
        raise InputError(f"ONNX export needs pip install 'timm_freq[onnx]': {_reason(error)}") from error


def _metadata(model: nn.Module) -> dict[str, str]:
    config, names = resolve_input_data_config(model), label_names(model)
    fields = {"preprocessing": {key: config[key] for key in _PREPROCESSING}} | ({"label_names": names} if names else {})
    return {key: json.dumps(value) for key, value in fields.items()}


def _convert(model: PixelModel, example: Tensor, metadata: dict[str, str]) -> bytes:
    traced = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=False)
    # This also rewrites in-place operations, which folding would lose.
    transforms = {torch.ops.aten.fft_rfft.default: _rfft, torch.ops.aten.fft_irfft.default: _irfft}
    module = traced.run_decompositions(transforms).module()
    _fold_constants(module)
    program = torch.onnx.export(
        module,
        (example,),
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_shapes=({0: "batch"},),
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    proto = program.model_proto
    _strip_notes(proto)
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=value)
    content: bytes = proto.SerializeToString()
    return content


def _rfft(signal: Tensor) -> Tensor:
    """The flat filter's `rfft`, in float64: ONNX Runtime's float32 DFT of a 56 x 56 map is wrong by 3e-4."""
    spectrum = torch.view_as_real(torch.fft.fft(signal.double()))
    return torch.view_as_complex(spectrum[..., : signal.shape[-1] // 2 + 1, :].float())


def _irfft(spectrum: Tensor, length: int) -> Tensor:
    """Its `irfft`, likewise, as the real part of a complex transform. Older runtimes have no one-sided inverse."""
    cycles = torch.arange(spectrum.shape[-1])[:, None]
    copies = cycles.sign() + (length - 2 * cycles).sign()  # k stands for -k too, except at 0 and at length / 2.
    padded = F.pad(torch.view_as_real(spectrum).double() * copies, [0, 0, 0, length - len(cycles)])
    return torch.view_as_real(torch.fft.ifft(torch.view_as_complex(padded)))[..., 0].float()


def _fold_constants(module: fx.GraphModule) -> None:
    """Have PyTorch compute all that does not depend on the images, such as the filters' matrices, and store it.

    The exporter would round the Python scalars in GAS's float64 waves to float32, which moves pixels between the
    histogram's bins and can change the radius. Its own folding also fails on FPCM's matrices.
    """
    interpreter = fx.Interpreter(module)
    known = interpreter.env
    for node in module.graph.nodes:
        if node.op in ("get_attr", "call_function") and all(source in known for source in node.all_input_nodes):
            known[node] = interpreter.run_node(node)
    for node, value in known.items():
        if node.op == "call_function" and isinstance(value, Tensor) and any(user not in known for user in node.users):
            module.register_buffer(f"folded_{node.name}", value.contiguous())
            with module.graph.inserting_before(node):
                node.replace_all_uses_with(module.graph.get_attr(f"folded_{node.name}"))
    module.graph.eliminate_dead_code()
    module.recompile()


def _strip_notes(message: Any) -> None:
    """Clear the free text of a protobuf message and all its parts. The exporter puts stack traces and paths there."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _strip_notes(part)


def _run(content: bytes, batches: list[Tensor]) -> Tensor:
    import onnxruntime  # noqa: PLC0415

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4  # It logs from C++, past Python's streams. Errors still raise.
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    return torch.cat([torch.from_numpy(session.run([OUTPUT], {INPUT: batch.numpy()})[0]) for batch in batches])


def _reason(error: BaseException) -> str:
    """The first line of the first cause. The exporter wraps that in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns, logs and, when it fails, prints the graph."""
    disabled = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)
