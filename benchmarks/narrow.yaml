# One epoch of a narrow ResNet on CIFAR-10: enough to show that a method learns, in minutes on a CPU.
model: fpcm_resnet18
model_kwargs: {channels: [16, 32, 64, 128], layers: [1, 1, 1, 1]}
dataset: torch/cifar10

eps: 8/255
attack_steps: 3
las_steps: [2, 3, 4]
las_step_sizes: [3/255, 4/255, 5/255, 6/255, 7/255]
las_width: 8
las_interval: 40
crop_padding: 0

epochs: 1
batch_size: 128
opt: nmuon
lr: 1.0e-2
weight_decay: 0.05
sched: wsd
warmup_epochs: 0.05
decay_epochs: 0.6
lr_decay_fn: linear
amp: true
