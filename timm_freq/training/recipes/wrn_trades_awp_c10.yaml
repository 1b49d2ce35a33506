# TRADES with AWP, on the FPCM paper's schedule for the wide networks. --model picks another.
model: fpcm_wrn34_10
dataset: torch/cifar10

attack: pgd
objective: trades
eps: 8/255
awp: true
awp_gamma: 0.005
awp_warmup_epochs: 10

epochs: 60
lr: 0.1
weight_decay: 5.0e-4
decay_milestones: [42, 54]
warmup_epochs: 5
warmup_lr: 0.01
batch_size: 128
opt: momentum
sched: multistep
