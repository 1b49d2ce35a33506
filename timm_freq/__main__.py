import sys

from timm_freq.cli import main

sys.exit(main())
