# Fine-tune the robust CIFAR-10 weights on a folder of class folders, at 32 px. --model picks another start.
model: fpcm_resnet18
pretrained: true

attack: pgd
attack_steps: 3
objective: ce

epochs: 10
opt: adamw
lr: 5.0e-4
weight_decay: 0.05
sched: cosine
