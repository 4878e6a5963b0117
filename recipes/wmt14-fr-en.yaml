# WMT14 French to English, scored on newstest2014. This recipe has not been run.
#
#   python train.py --config recipes/wmt14-fr-en.yaml
#   python evaluate.py runs/wmt14-fr-en --dataset wmt14_translate/fr-en --languages fr en
dataset: wmt14_translate/fr-en
languages: [fr, en]
preset: paper
out: runs/wmt14-fr-en
