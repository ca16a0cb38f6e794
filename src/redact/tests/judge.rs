//! Which values are plain, and which parts of the others are secret.

use super::*;
use crate::redact::{Vouched, secret_parts};

/// The value, with `#` for each secret byte.
fn judged(name: &str, value: &str, vouched: Vouched) -> String {
    let mut bytes = value.as_bytes().to_vec();
    for part in secret_parts(name, value.as_bytes(), vouched) {
        bytes[part].fill(b'#');
    }
    String::from_utf8(bytes).unwrap()
}

const PLAIN: &str = r#"
DRY_RUN=1
EMPTY=
RUN_SLOW=true
PORT=8080
SOURCE_DATE_EPOCH=1700000000
BUILD_NUMBER=20241022123000
APP_VERSION=2.14.0-rc.1+build.5
APP_NAME=My Little Shop
GREETING=Hello, world!
OWNER=José Müller 東京
TZ=America/Argentina/Buenos_Aires
LANG=en_US.UTF-8
LOCALES=en_US,de_DE,fr_FR,pt_BR,zh_CN
TERM=xterm-256color
DJANGO_SETTINGS_MODULE=myproject.settings.production
EMAIL_BACKEND=django.core.mail.backends.smtp.EmailBackend
DB_ENGINE=django.db.backends.postgresql_psycopg2
DB_CHARSET=utf8mb4_unicode_ci
DRIVER=org.postgresql.Driver
TARGET=x86_64-unknown-linux-gnu
MODEL=gpt-4o-mini-2024-07-18
AWS_REGION=ap-southeast-2
BUCKET=acme-uploads-prod-eu-west-1
CODECS=h264,vp9,av1,mp3
BACKOFF=30s,1m,5m,15m,1h
ALGORITHMS=RS256,ES256
CIPHER=ECDHE-RSA-AES128-GCM-SHA256
COLOR=#1a2b3c
CRON=*/15 2-6 * * 1-5
DATE_FORMAT=%Y-%m-%dT%H:%M:%S
LOG_FORMAT=%(asctime)s %(levelname)s %(message)s
RUST_LOG=info,sqlx=warn,tower_http=debug
RUSTFLAGS=-C target-cpu=native -D warnings
CFLAGS=-O2 -g -fno-omit-frame-pointer -march=x86-64-v3 -I/nix/store/8kq2w9z7x1v4m6n0p3r5t8y2u4i6o9a1-zlib/include
LDFLAGS=-Wl,-O1,--sort-common,--as-needed,-z,relro,-z,now
JAVA_OPTS=-Xmx2g -XX:+UseG1GC -XX:+HeapDumpOnOutOfMemoryError -XX:MaxRAMPercentage=75.0 -Dfile.encoding=UTF-8
NODE_OPTIONS=--max-old-space-size=4096 --enable-source-maps
MAKEFLAGS= -j4 --jobserver-auth=3,4 -- DRY_RUN=1
PYTEST_ADDOPTS=-q -p no:cacheprovider -k "not slow"
PYTHONPATH=/tmp/tmp.Xa8Kq2LmZp/src:/home/me/.cache/pypoetry/virtualenvs/shop-9TtSrW0h-py3.11/lib
OUT=./build/a8f3k2x9q7w1z5m4
ALLOWED_HOSTS=localhost,127.0.0.1,.example.com,[::1]
ADDRESS=2001:db8:85a3::8a2e:370:7334
CORS=["http://localhost:3000","https://app.example.com"]
MAIL_FROM=Shop <no-reply@example.com>
DATABASE_URL=postgres://localhost:5432/shop_test?sslmode=disable
DATABASE_URL=sqlite:////tmp/pytest-of-me/a8f3k2x9q7w1/db.sqlite3
DATABASE_URL=postgresql+psycopg2://postgres:postgres@db:5432/shop
DATABASE_URL=mysql://shop:shop@db/shop
DATABASE_URL=postgres://${DB_USER}:${DB_PASSWORD}@${DB_HOST}:${DB_PORT}/shop
DATABASE_URL=Server=db;Database=shop;User Id=sa;TrustServerCertificate=True
REMOTE=git@example.com:acme/shop.git
REMOTE=ssh://git@example.com:2222/acme/shop.git
pnpm_config_registry=https://registry.example.com/repository/npm-proxy/
IMAGE=registry.example.com/acme/shop:1.2.3
CI_MERGE_REQUEST_DIFF_BASE_SHA=4f1c9a7be03d5c2816e9f0a4b7d3c5e1a2f68b90
GITHUB_SHA=4f1c9a7be03d5c2816e9f0a4b7d3c5e1a2f68b90
APP_VERSION=v1.2.0-14-g4f1c9a7be03d
NX_BASE=4f1c9a7be03d5c2816e9f0a4b7d3c5e1a2f68b90
HOSTNAME=web-7d9f8b6c5d-x2x9q
CI_COMMIT_MESSAGE=Fix the parser so that it reads every line of a file that has no final line break
POSTGRES_PASSWORD=postgres
MYSQL_ROOT_PASSWORD=root
SECRET_KEY=changeme
API_TOKEN=${OTHER_TOKEN}
API_TOKEN=$OTHER_TOKEN
API_TOKEN=${OTHER_TOKEN:?must be set}
API_TOKEN=$(pass show work/token)
API_KEY=<your key here>
SKIP_AUTH=true
TOKEN_BUDGET=100000
ACCESS_TOKEN_EXPIRE_MINUTES=30
PASSWORD_HASH_ROUNDS=600000
GOOGLE_APPLICATION_CREDENTIALS=/etc/keys/a.json
PRIVATE_KEY=./keys/server.pem
"#;

#[test]
fn ordinary_settings_are_plain() {
    let mut changed = Vec::new();
    for (name, value) in PLAIN.lines().filter_map(|line| line.split_once('=')) {
        changed.extend(Some(judged(name, value, Vouched::No)).filter(|judged| judged != value).map(|it| (name, it)));
    }
    assert_eq!(changed, []);
    for name in ["VITE_API_KEY", "NEXT_PUBLIC_SENTRY_DSN"] {
        assert!(secret_parts(name, made_up(1, 32).as_bytes(), Vouched::No).is_empty());
    }
}

/// `%` stands for a secret that looks random, and `~` for one that a person chose.
const SECRET: &str = r#"
STRIPE_SK=~
ANYTHING=%
KUBECONFIG_B64=%
API_TOKEN=~
DB_PASS=~
PASSWORD=${OTHER:-~}
HOST=${OTHER:-%}
AUTHORIZATION=Bearer %
HEADERS=Authorization: Bearer ~
HEADERS=x-team=shop,x-key=%
DATABASE_URL=postgres://shop:~@db.c9akciq32xyz.example.com:5432/shop?sslmode=require
DATABASE_URL=postgres://${DB_USER}:~@db/shop
DATABASE_URL=jdbc:postgresql://db/shop?user=shop&password=~&ssl=true
DATABASE_URL=jdbc:oracle:thin:shop/~@db:1521/shop
DATABASE_URL=shop:~@tcp(db:3306)/shop
DATABASE_URL=${DB_USER}:~@tcp(${DB_HOST}:3306)/shop?charset=utf8mb4&parseTime=True
DATABASE_URL=Server=db;User Id=sa;Password=~;Encrypt=True
DATABASE_URL=host=db password='~' user=shop
REDIS_URL=redis://:~@cache:6379/0
BROKERS=amqp://shop:~@one/,amqp://shop:~@two/
PIP_INDEX_URL=https://me:%@packages.example.com/simple
SENTRY_DSN=https://%@o1.ingest.example.com/42
HOOK=https://hooks.example.com/services/%
HOOK=https://%.m.example.net
CALLBACK=https://example.com/in?team=shop&sig=%
JAVA_OPTS=-Xmx1g -Dapi.token=~ -Dmode=fast
ARGS=--verbose --password ~ --port 80
CONFIG={"user": "shop", "password": "~", "more": {"id": "%"}, "port": 5432}
APP_KEYS=["~", "%"]
GIT_CONFIG_PARAMETERS='http.extraheader'='Authorization: Basic ~'
"#;

#[test]
fn only_the_secret_part_of_a_value_is_secret() {
    let (random, chosen) = (made_up(2, 24), "sunshine7");
    let mut wrong = Vec::new();
    for (name, form) in SECRET.lines().filter_map(|line| line.split_once('=')) {
        let found = judged(name, &form.replace('%', &random).replace('~', chosen), Vouched::No);
        if found != form.replace('%', &"#".repeat(random.len())).replace('~', &"#".repeat(chosen.len())) {
            wrong.push((name, found));
        }
    }
    assert_eq!(wrong, []);
}

#[test]
fn in_doubt_a_value_is_secret() {
    let phrase = "apple river stone cloud paper tiger lemon chair ocean maple piano night";
    for value in
        [phrase, "3f2b8c1e-9a47-4d05-b6e3-71c0d9a8f254", "Summer2024!", "AB12-CD34-EF56-GH78", "4111111111111111"]
    {
        assert_eq!(judged("SETTING", value, Vouched::No), "#".repeat(value.len()));
    }
    for (name, value) in [("MNEMONIC", "apple river stone"), ("CARD_PIN", "4821"), ("SECRET", "12345678")] {
        assert_eq!(judged(name, value, Vouched::No), "#".repeat(value.len()));
    }
}

#[test]
fn a_generated_value_is_rarely_taken_for_a_name() {
    let mut rng = Rng::with_seed(3);
    let base64 = format!("{ALNUM}+/");
    let base64url = format!("{ALNUM}-_");
    let with_symbols = format!("{ALNUM}!#$%&*+,-.:;=?@^_");
    let mut rates = Vec::new();
    for (alphabet, length, most_missed) in [
        (ALNUM, 12, 40),
        (ALNUM, 16, 5),
        (ALNUM, 24, 0),
        (&ALNUM[26..], 24, 1),
        (&ALNUM[26..52], 24, 5),
        (&ALNUM[..26], 32, 2),
        ("0123456789abcdef", 16, 0),
        (&base64, 32, 0),
        (&base64url, 32, 0),
        // Such a value can look like a list, of which only the random items are replaced.
        (&with_symbols, 24, 20),
    ] {
        let is_missed = |_: &u32| {
            let value = random(&mut rng, alphabet, length);
            judged("SETTING", &value, Vouched::No).bytes().filter(|byte| *byte == b'#').count() < length / 2
        };
        let missed = (0..2000).filter(is_missed).count();
        rates.push((missed <= most_missed, length, missed));
    }
    assert!(rates.iter().all(|(is_rare, ..)| *is_rare), "{rates:?}");
}

#[test]
fn vouching_for_a_name_leaves_its_logins_secret() {
    let random = made_up(4, 24);
    assert_eq!(judged("BUILD_ID", &random, Vouched::Yes), random);
    assert_eq!(judged("BUILD_TOKEN", &random, Vouched::Yes), "#".repeat(24));
    assert_eq!(judged("INDEX", "https://me:sunshine7@a.example", Vouched::Yes), "https://me:#########@a.example");
}
