from skills_di.cli import main

main()
