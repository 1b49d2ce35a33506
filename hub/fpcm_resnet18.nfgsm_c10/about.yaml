dataset_name: CIFAR-10
notes: |
  `python train.py -c resnet18_nfgsm_c10 --amp --data-dir DIR` repeats the run: 15 epochs with images growing from 16 to 32 px,
  Muon, a weight average and bf16, on 49,000 of CIFAR-10's training images (Krizhevsky, Nair and Hinton) and nothing
  else. Its steps took about 83 minutes on two threads of an AMD EPYC (Zen 5). The logged times include about ten
  minutes of pauses.

  On the other 1,000 training images the last epoch scored 79.3% clean and 48.2% under PGD-10, against 77.4% and 48.3%
  for the one before. The recipe's `eval_metric` was changed to clean accuracy on seeing that tie. The test split chose
  nothing.

  ## Reading the figures

  The one to quote is that on 512 images. AutoAttack's is lower only because of its small sample: on those 64 images the
  two APGDs left the same count, and FAB and Square broke no more. No masking check fired.

  The model is weak on cats: without any attack it names 12 of the 26 in the PGD record's sample. It is one short run
  with one seed, and does not show that FPCM helps, since its twin was not trained.

  ## Published by others

  Quoted from RobustBench, on all 10,000 test images and without extra data:

  | Method | Network | Clean | AutoAttack |
  |---|---|---|---|
  | Wong et al., 2020: one-step training | PreActResNet-18 | 83.3% | 43.2% |
  | Addepalli et al., 2022: DAJAT | ResNet-18 | 85.7% | 52.5% |
