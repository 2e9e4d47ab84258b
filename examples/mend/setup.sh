set -e
git init --quiet --initial-branch=main
git add .
git -c user.name=Maintainer -c user.email=maintainer@example.com commit --quiet -m "Add seconds.py"
