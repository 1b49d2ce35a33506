# One-step adversarial training from random weights, within reach of a CPU. It is the first of the four runs that make
# fpcm_resnet18.nfgsm_trades_c10.
model: fpcm_resnet18
dataset: torch/cifar10
seed: 42

attack: n-fgsm
objective: ce
eps: 8/255
attack_noise: 1.5  # The authors use 2. A run this short underfits, so it takes less noise and a smaller shift.
crop_padding: 2
hflip: 0.5
smoothing: 0

epochs: 15
epoch_sizes: [16, 16, 16, 16, 20, 20, 20, 24, 24, 24, 24, 28, 28]  # An epoch at 16 px costs under half of one at 32.
batch_size: 256
validation_batch_size: 128
opt: nmuon
lr: 4.0e-3
momentum: 0.9
weight_decay: 0.2
sched: wsd
warmup_epochs: 0.25
decay_epochs: 9
lr_decay_fn: linear
eval_metric: top1  # The last two epochs tie under PGD, and the last is two points better on clean images.
model_ema: true
model_ema_decay: 0.98
channels_last: true
