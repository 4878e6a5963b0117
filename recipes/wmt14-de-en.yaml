# WMT14 German to English, scored on newstest2014. This recipe has not been run.
#
#   python train.py --config recipes/wmt14-de-en.yaml
#   python evaluate.py runs/wmt14-de-en --dataset wmt14_translate/de-en --languages de en
dataset: wmt14_translate/de-en
languages: [de, en]
preset: paper
out: runs/wmt14-de-en
