# The budget that every run of the ablation gets. The rate comes from benchmarks/narrow.yaml, and no variant was tuned.
model: fpcm_resnet18
model_kwargs: {channels: [16, 32, 64, 128], layers: [1, 1, 1, 1]}
dataset: torch/cifar10

attack: n-fgsm
eps: 8/255
attack_noise: 1.5
crop_padding: 2

epochs: 4
batch_size: 128
opt: nmuon
lr: 1.0e-2
weight_decay: 0.05
sched: wsd
warmup_epochs: 0.1
decay_epochs: 2.5
lr_decay_fn: linear
eval_metric: top1
amp: false
