# LAS, on the FPCM paper's schedule for the wide networks. --model picks another.
model: fpcm_wrn34_10
dataset: torch/cifar10

attack: las
objective: ce
eps: 8/255
smoothing: 0.3333  # 0.7 on the true class

epochs: 60
lr: 0.1
weight_decay: 5.0e-4
decay_milestones: [42, 54]
warmup_epochs: 5
warmup_lr: 0.01
batch_size: 128
opt: momentum
sched: multistep
