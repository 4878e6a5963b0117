# WMT16 English to Romanian, scored on newstest2016. This recipe has not been run.
#
#   python train.py --config recipes/wmt16-en-ro.yaml
#   python evaluate.py runs/wmt16-en-ro --dataset wmt16_translate/ro-en --languages en ro
dataset: wmt16_translate/ro-en
languages: [en, ro]
preset: paper
out: runs/wmt16-en-ro
