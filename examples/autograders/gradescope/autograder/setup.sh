apt-get update
apt-get install -y python3
