# WMT14 English to German, scored on newstest2014. This recipe has not been run.
#
#   python train.py --config recipes/wmt14-en-de.yaml
#   python evaluate.py runs/wmt14-en-de --dataset wmt14_translate/de-en --languages en de
dataset: wmt14_translate/de-en
languages: [en, de]
preset: paper
out: runs/wmt14-en-de
