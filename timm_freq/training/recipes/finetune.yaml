# Fine-tune ImageNet weights on a folder of class folders. --model picks another start.
model: fpcm_resnet18_224
pretrained: true

attack: pgd
attack_steps: 3
objective: ce

epochs: 10
opt: adamw
relative_lr: 0.025  # Robust features are far from ordinary ones, so a usual fine-tuning rate underfits.
weight_decay: 0.05
sched: cosine
