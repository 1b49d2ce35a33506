# PGD adversarial training, on the FPCM paper's schedule for ResNet-18.
model: fpcm_resnet18
dataset: torch/cifar10

attack: pgd
objective: ce
eps: 8/255

epochs: 120
lr: 0.01
weight_decay: 3.5e-3
decay_milestones: [84, 108]
warmup_epochs: 5
warmup_lr: 0.001
batch_size: 128
opt: momentum
sched: multistep
