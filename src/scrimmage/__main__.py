from scrimmage.cli import main

main()
