from mmseg_tfm2.cli import main

main()
