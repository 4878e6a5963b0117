# WMT14 English to French, scored on newstest2014. This recipe has not been run.
#
#   python train.py --config recipes/wmt14-en-fr.yaml
#   python evaluate.py runs/wmt14-en-fr --dataset wmt14_translate/fr-en --languages en fr
dataset: wmt14_translate/fr-en
languages: [en, fr]
preset: paper
out: runs/wmt14-en-fr
