from voicedrift.cli import main

main()
