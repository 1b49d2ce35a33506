dataset_name: CIFAR-10
notes: |
  The table is the last of four runs, on 49,000 of CIFAR-10's training images (Krizhevsky, Nair and Hinton) and nothing
  else. The first starts from random weights, and each later one from the weight average of the run before. All use Muon.

  | Run | Recipe | Method | Epochs | Held-out clean | Held-out PGD-10 | Logged time on two threads |
  |---|---|---|---|---|---|---|
  | 1 | `resnet18_nfgsm_c10` | N-FGSM, images growing from 16 to 32 px | 15 | 79.3% | 48.2% | 93 min, AMD EPYC (Zen 5), bf16 |
  | 2 | `resnet18_stage2_c10` | N-FGSM, smoothed labels | 7 | 81.9% | 50.2% | 61 min, AMD EPYC (Zen 3) |
  | 3 | `resnet18_stage3_c10` | Two-step TRADES | 3 | 83.5% | 51.4% | 58 min, AMD EPYC (Zen 3) |
  | 4 | `resnet18_stage4_c10` | Two-step TRADES, squared errors | 4 of 5 | 85.0% | 51.5% | 92 min for all five, AMD EPYC (Zen 3) |

  The held-out figures are on the other 1,000 training images. They chose the methods and the epochs, so they run high.
  Runs 1 and 4 were set to choose by clean accuracy once their epochs had come out level under PGD. Run 3 was also scored
  on test images, and that score prompted a fourth run. These weights were fixed before they met a test image.

  A rerun will not give the same bits. Run 2 started from run 1's weights rounded to fp16. Runs 2 to 4 used faster CPU
  kernels that are not part of timm_freq: 16-bit convolutions, whose logits were within 0.1% of fp32's and whose
  gradients were within about 3%, and a reordering of Muon's products. Without them, expect about twice the time on that CPU.
  The logged times include up to ten minutes of pauses each. Every figure under "Measured" comes from timm_freq alone, in fp32.

  ## Reading the figures

  The one to quote is the two APGDs on 1,000 images. AutoAttack's 100 are the first of those, so its run is no second
  sample: it shows that FAB and Square break none of the APGDs' survivors.

  On the first 512 images, the APGDs leave these weights 43.0% and run 1 (the tag `nfgsm_c10`) 41.6%, so the clear gain
  over run 1 is in clean accuracy, from 78.5%. Under the weaker `--attack screen` there, these weights keep 43.2% and
  run 3 keeps 44.3%. Run 4 stays the release, as held-out images chose it.

  It is one chain with one seed, and does not show that FPCM helps, since its twin was not trained.
