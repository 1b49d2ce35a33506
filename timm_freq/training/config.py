"""The settings of a training run. Names shared with timm's train.py have timm's meanings."""

# ruff: noqa: RUF009  # _option returns a dataclass field.

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from timm_freq.adversarial import FGSM, MART, NFGSM, PGD, TRADES, Attack, Norm, Objective, Threat, parse_budget
from timm_freq.errors import InputError

Budget = Annotated[float, parse_budget]


def _option(default: Any, text: str, *, low: float | None = None, high: float = math.inf, free: bool = False) -> Any:
    """A setting with its help text and inclusive range. A `free` one may change when a run resumes."""
    metadata = {"help": text, "range": None if low is None else (low, high), "free": free}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """One field per recipe key and command-line flag."""

    data_dir: str = _option("", "a folder of class folders, or of splits of them; or that of --dataset", free=True)
    dataset: str = _option("", "torch/cifar10, torch/cifar100, hfds/NAME or wds/ (default: class folders)")
    dataset_download: bool = _option(False, "download CIFAR if it is absent", free=True)
    train_split: str = _option("train", "the split to train on")
    val_split: str = _option("", "the split that picks the best epoch (default: val, else --val-fraction)")
    val_fraction: float = _option(0.1, "share of each class to hold out if there is no validation split", low=0, high=1)
    class_map: str = _option("", "a text file of the classes to keep, one on each line, in order", free=True)
    num_classes: int | None = _option(None, "only checked: classes are counted from the data", low=2, free=True)
    workers: int | None = _option(None, "processes that read images (default: 0 on a CPU, else 4)", low=0, free=True)

    img_size: int | None = _option(None, "image size (default: the model's own, or CIFAR's)", low=8)
    input_size: tuple[int, ...] = _option((), "channels, height and width", low=1)
    crop_pct: float | None = _option(None, "the centre crop's share of the resized image", low=0.1, high=1)
    interpolation: Literal["bilinear", "bicubic", "nearest", "lanczos"] | None = _option(None, "how to resize")
    mean: tuple[float, ...] = _option((), "replace the model's normalisation", low=0, high=1)
    std: tuple[float, ...] = _option((), "replace the model's normalisation", low=1e-3, high=1)
    scale: tuple[float, ...] = _option((), "random crop's range of areas (default: 0.5 1 above 64 px)", low=0, high=1)
    crop_padding: int | None = _option(None, "largest random shift (default: an eighth, without --scale)", low=0)
    hflip: float = _option(0.5, "probability of a horizontal flip", low=0, high=1)
    color_jitter: float = _option(0.0, "colour jitter's strength", low=0)
    aa: str = _option("", "timm's AutoAugment or RandAugment policy, such as rand-m9")
    mixup: float = _option(0.0, "Mixup's alpha", low=0)
    cutmix: float = _option(0.0, "CutMix's alpha", low=0)
    epoch_sizes: tuple[int, ...] = _option((), "a smaller image size for each of the first epochs", low=8)

    model: str = _option("fpcm_resnet18", "a timm name, local-dir:PATH or hf-hub:OWNER/NAME")
    pretrained: bool = _option(False, "start from the model's weights; local-dir: and hf-hub: models always do")
    initial_checkpoint: str = _option("", "start from the weights in this file")
    model_kwargs: dict[str, Any] = _option({}, "constructor arguments, as KEY=VALUE")
    add_fpcm: bool = _option(False, "graft FPCM after each stage of the model")
    stream_from: str = _option("", "a gas_net or GLP model whose global stream this GLP model starts with")
    stream_recipe: str = _option("", "without --stream-from, first train that stream alone by this recipe")
    head_only: bool = _option(False, "train the classifier alone, on features that are computed once")
    drop: float | None = _option(None, "dropout before the classifier", low=0, high=1)
    drop_path: float | None = _option(None, "stochastic depth", low=0, high=1)
    cutoff_schedule: bool | None = _option(None, "lower FPCM's beta from 1/2 (default: only from random weights)")

    attack: Literal["none", "fgsm", "n-fgsm", "pgd", "las"] = _option("pgd", "who makes the training examples")
    objective: Literal["ce", "trades", "mart"] = _option("ce", "what is minimised")
    norm: Norm = _option("linf", "the threat's norm")
    eps: Budget | None = _option(None, "the budget, in [0, 1] pixel units (linf default: 8/255, or 4/255 above 64 px)")
    eps_warmup_epochs: float = _option(0.0, "epochs over which the training budget rises from 0 to eps", low=0)
    attack_steps: int = _option(10, "PGD's steps", low=1)
    attack_step_size: Budget | None = _option(None, "the attack's step (default: follows from eps)")
    attack_noise: float = _option(2.0, "N-FGSM's noise, in multiples of eps", low=0)
    trades_weight: float = _option(6.0, "weight of TRADES' second term", low=0)
    trades_loss: Literal["kl", "squared"] = _option("kl", "TRADES' terms: cross-entropy and KL, or squared errors")
    trades_attack_loss: Literal["kl", "ce"] = _option("kl", "what TRADES' attack raises: the KL term, or cross-entropy")
    mart_weight: float = _option(5.0, "weight of MART's KL term", low=0)
    smoothing: float = _option(0.0, "label smoothing", low=0, high=1)
    awp: bool = _option(False, "perturb the weights adversarially in each step")
    awp_gamma: float = _option(0.01, "AWP's step, as a share of each weight tensor's norm", low=0, high=1)
    awp_warmup_epochs: float = _option(0.0, "epochs before AWP starts", low=0)

    las_policy: Literal["learned", "random"] = _option("learned", "random draws uniformly, as a control")
    las_eps: tuple[Budget, ...] = _option((), "LAS's budgets (default: 3 to 15 eighths of eps)", low=0)
    las_step_sizes: tuple[Budget, ...] = _option((), "LAS's step sizes (default: 1 to 5 eighths of eps)", low=0)
    las_steps: tuple[int, ...] = _option((), "LAS's step counts (default: 3 to 14)", low=1)
    las_interval: int = _option(20, "steps between updates of the policy", low=1)
    las_lr: float = _option(1e-4, "the policy's learning rate", low=0)
    las_width: int = _option(64, "channels in the first stage of the policy's ResNet-18", low=2)
    las_loss_cap: float = _option(10.0, "cap on the reward's loss term", low=0)
    las_robust_weight: float = _option(4.0, "weight of the look-ahead's PGD-10 accuracy in the reward", low=0)
    las_clean_weight: float = _option(2.0, "weight of the look-ahead's clean accuracy in the reward", low=0)

    epochs: int = _option(30, "number of epochs", low=1)
    batch_size: int | None = _option(None, "batch size of each process (default: up to 128, or 32 above 64 px)", low=2)
    validation_batch_size: int | None = _option(None, "validation batch size (default: --batch-size)", low=1)
    grad_accum_steps: int = _option(1, "batches in each update", low=1)
    opt: str = _option("sgd", "a timm optimiser")
    opt_kwargs: dict[str, Any] = _option({}, "optimiser arguments, as KEY=VALUE")
    lr: float | None = _option(None, "peak rate (default: 0.1 for SGD, or 0.01 to fine-tune; else 0.001)", low=0)
    relative_lr: float | None = _option(None, "without --lr, the rate over the first weights' RMS", low=0, high=1)
    layer_decay: float | None = _option(
        None, "factor of the learning rate from a layer to the one before", low=0, high=1
    )
    momentum: float = _option(0.9, "optimiser momentum", low=0, high=1)
    weight_decay: float = _option(5e-4, "weight decay; biases and norm layers are spared", low=0)
    clip_grad: float | None = _option(None, "largest gradient norm", low=0)
    sched: Literal["cosine", "multistep", "step", "poly", "wsd", "constant"] = _option(
        "cosine", "a timm schedule, advanced after every step"
    )
    warmup_epochs: float = _option(1.0, "length of the linear warm-up", low=0)
    warmup_lr: float = _option(1e-5, "learning rate at the first step", low=0)
    min_lr: float = _option(0.0, "learning rate at the last step", low=0)
    decay_epochs: float | None = _option(None, "step: epochs between drops; wsd: length of the decay", low=0)
    decay_milestones: tuple[int, ...] = _option((), "multistep: the epochs of the drops", low=0)
    decay_rate: float = _option(0.1, "factor of each drop; poly: the power", low=0)
    lr_decay_fn: Literal["linear", "cosine", "1-sqrt"] | None = _option(None, "wsd: shape of the decay")
    model_ema: bool = _option(False, "validate and export a moving average of the weights")
    model_ema_decay: float = _option(0.995, "the average's decay per step", low=0, high=1)

    amp: bool | None = _option(None, "run the network in --amp-dtype (default: where bfloat16 is native, and safe)")
    amp_dtype: Literal["bfloat16", "float16"] = _option("bfloat16", "float16 comes with loss scaling")
    grad_checkpointing: bool = _option(False, "recompute activations, to save memory")
    torchcompile: str = _option("", "compile the model with this backend (inductor if none is named)")
    sync_bn: bool = _option(False, "normalise over the batches of all GPUs")
    channels_last: bool = _option(True, "use the channels_last memory format")
    device: str = _option("auto", "a torch device; auto takes CUDA if there is one", free=True)
    seed: int = _option(42, "seed of the weights, the order, the augmentation and the attacks", low=0, high=2**32 - 1)

    eval_metric: Literal["robust_top1", "top1"] | None = _option(
        None, "held-out score that picks the best epoch (default: robust_top1, or top1 without an attack)"
    )
    val_attack: bool = _option(True, "score the held-out images under PGD-10 too; always so with an --attack")
    output: str = _option("output/train", "folder of runs", free=True)
    experiment: str = _option("", "this run's folder in --output (default: the time and the model)", free=True)
    resume: str = _option("", "a run's last.pth.tar, or auto for that of --experiment", free=True)
    stop_epoch: int | None = _option(None, "pause once this many epochs are done", low=1, free=True)
    save_minutes: float = _option(3.0, "time between saves of last.pth.tar", low=0, free=True)
    save_epochs: tuple[int, ...] = _option((), "keep milestone-N.pth.tar once N epochs are done", low=1, free=True)
    checkpoint_hist: int = _option(0, "also keep this many of the best epochs' checkpoints", low=0, free=True)
    log_interval: int = _option(50, "steps between log lines, where there is no progress bar", low=1, free=True)
    log_tensorboard: bool = _option(False, "write each epoch's row to tensorboard/ in the run's folder", free=True)
    log_wandb: bool = _option(False, "send the settings and each epoch's row to Weights & Biases", free=True)
    wandb_project: str = _option("", "the Weights & Biases project", free=True)

    def __post_init__(self) -> None:
        for name, setting in self.__dataclass_fields__.items():
            value = getattr(self, name)
            if setting.metadata["range"] and value is not None:
                low, high = setting.metadata["range"]
                for item in value if isinstance(value, tuple) else (value,):
                    if not (low <= item <= high and math.isfinite(item)):
                        wanted = f"at least {low}" if high == math.inf else f"between {low} and {high}"
                        raise InputError(f"{name} must be {wanted}; got {item}")
        if len(self.input_size) not in (0, 3):
            raise InputError(f"input_size is channels, height and width; got {self.input_size}")
        if self.scale and not (len(self.scale) == 2 and 0 < self.scale[0] <= self.scale[1]):
            raise InputError(f"scale is the smallest and the largest share of the area; got {self.scale}")
        if self.val_fraction in (0, 1):
            raise InputError(f"val_fraction must leave images on both sides; got {self.val_fraction:g}")
        if self.sync_bn and self.amp and self.amp_dtype == "float16":  # One rank's retry would hang the others.
            raise InputError("--sync-bn cannot follow a float16 attack's loss scaling; use --amp-dtype bfloat16")
        if self.objective != "ce" and self.attack == "none":
            raise InputError(f"{self.objective.upper()} compares clean and attacked images, so it needs an --attack")
        if self.objective == "trades" and self.attack == "fgsm" and self.trades_attack_loss == "kl":
            raise InputError("TRADES' attack has no gradient at the clean image, where FGSM starts; use n-fgsm or pgd")
        if self.awp and self.awp_warmup_epochs >= self.epochs:
            raise InputError(f"awp_warmup_epochs covers all {self.epochs} epochs, so AWP would never start")
        if self.eps_warmup_epochs >= self.epochs:
            raise InputError(f"eps_warmup_epochs covers all {self.epochs} epochs, so none would train at the full eps")
        if self.eps_warmup_epochs and self.attack == "las":
            raise InputError("LAS draws its own budgets, so it cannot use eps_warmup_epochs")
        for length in (*self.las_eps, *self.las_step_sizes):
            Threat(norm=self.norm, eps=length)  # Refuses lengths in 255ths.
        if len(self.epoch_sizes) >= self.epochs:
            raise InputError(f"epoch_sizes covers all {self.epochs} epochs; the last one must run at full size")
        if self.sched == "multistep" and not self.decay_milestones:
            raise InputError("--sched multistep needs --decay-milestones")
        if self.decay_epochs == 0:
            raise InputError("decay_epochs must be above 0")
        if self.head_only:
            changing = ("scale", "crop_padding", "color_jitter", "aa", "mixup", "cutmix", "epoch_sizes", "awp")
            if self.attack != "none":
                raise InputError("--head-only computes its features once, from clean images; add --attack none")
            if used := [name for name in (*changing, "add_fpcm", "drop_path") if getattr(self, name)]:
                raise InputError(f"--head-only computes its features once, so it cannot use {', '.join(used)}")
        if not self.validates_under_attack and self.metric == "robust_top1":
            raise InputError("--eval-metric robust_top1 needs --val-attack, and excludes --head-only")
        self.make_attack()

    @property
    def validates_under_attack(self) -> bool:
        return self.attack != "none" or (self.val_attack and not self.head_only)

    @property
    def threat(self) -> Threat:
        return Threat.of(self.norm, self.eps)

    @property
    def loads_pretrained(self) -> bool:
        return self.pretrained or ":" in self.model  # Nobody names a folder of trained weights to get random ones.

    @property
    def starts_trained(self) -> bool:
        return self.loads_pretrained or bool(self.initial_checkpoint)

    @property
    def metric(self) -> str:
        return self.eval_metric or ("top1" if self.attack == "none" else "robust_top1")

    def make_objective(self) -> Objective:
        if self.objective == "trades":
            return TRADES(
                weight=self.trades_weight,
                loss=self.trades_loss,
                attack_loss=self.trades_attack_loss,
                smoothing=self.smoothing,
            )
        if self.objective == "mart":
            return MART(weight=self.mart_weight, smoothing=self.smoothing)
        return Objective(smoothing=self.smoothing)

    def make_attack(self) -> Attack | None:
        """None for standard training, and for LAS, which needs the model to be built."""
        threat = self.threat
        if self.attack == "fgsm":
            return FGSM(threat=threat, step_size=self.attack_step_size)
        if self.attack == "n-fgsm":
            return NFGSM(threat=threat, step_size=self.attack_step_size, noise=self.attack_noise)
        if self.attack == "pgd":
            start_std = self.make_objective().start_std
            return PGD(threat=threat, steps=self.attack_steps, step_size=self.attack_step_size, start_std=start_std)
        return None
