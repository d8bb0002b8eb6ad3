//! Values that only their place marks as secret.

use toolgate_core::json::Raw;
use toolgate_core::redact::{MARK, Redactor};

use super::leaks::assert_nowhere;
use super::*;

const PASSWORD: &str = "Tr0ub4dor-Zq81x";

fn stored(arguments: &Value) -> Value {
    serde_json::from_str(Redactor::default().whole_arguments(&Raw::of(arguments)).as_str()).unwrap()
}

/// What stands between `«` and `»` must go, and all else must stay.
#[track_caller]
fn assert_stored(key: &str, lines: &str) {
    let secrets = regex::Regex::new("«[^»]*»").unwrap();
    let mut wrong = Vec::new();
    for case in lines.trim().lines().map(|line| line.trim().replace('⏎', "\n")) {
        let clean = stored(&json!({ key: case.replace(['«', '»'], "") }));
        if clean[key] != *secrets.replace_all(&case, MARK) || stored(&clean) != clean {
            wrong.push(format!("{case}\n    {}", clean[key]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_command_loses_its_passwords_and_nothing_else() {
    assert_stored(
        "command",
        r#"
        psql postgres://app:«PW»@db/shop -c 'select 1'
        psql "postgresql://app:«p@ss/w#rd»@db:5432/shop?sslmode=require"
        redis-cli -u redis://:«swordfish»@cache:6379 ping
        git clone https://«a1b2c3d4e5f6a7b8c9d0»@git.example.com/a/b.git
        curl 'https://api.example.com/v1?user=ann&api_key=«abc»&page=2#top'
        curl "https://a.example/f?X-Amz-Signature=«0a1b2c3d4e5f6a7b»&key=name&sig=«Ab1%2Fcdefgh12345%3D»"
        curl 'https://a.example/?next=https%3A%2F%2Fb.example%2F%3Ftoken%3D«abc123»%26x%3D1'
        PGPASSWORD=«PW» psql -h db
        export DB_PASS='«two words»' API_TOKEN="«abc»"; make
        env MYSQL_PWD=«pa\$\$word» STRIPE_KEY=«abcd1234efgh5678» SORT_KEY=name ./run
        docker run -e "POSTGRES_PASSWORD=«a&b(c»" -e SECRET_KEY_BASE=«mysecret» -p 5432:5432 postgres
        mysqldump --password=«PW» --user=root shop
        vault-sync --token «abc» --client-secret '«x y»' --verbose
        mysql -u root -p«swordfish» shop
        sudo /usr/bin/mysql -uroot -p'«sword fish»' -e 'select 1'
        mysql -h db \⏎  -p«swordfish» shop
        ssh db "mysql -p«swordfish» shop"
        sshpass -p «swordfish» ssh -p 22 host
        docker login -u ann -p «swordfish» registry.example.com
        redis-cli -a «swordfish» ping
        curl -u ann:«swordfish» https://a.example && curl -sSu "ann:«sword fish»" https://a.example
        curl --user=ann:«swordfish» -b 'sid=«abc»; theme=«dark»' https://a.example
        curl -u «k3y0a1b2c3d4e5f6»: https://a.example
        curl -H "Authorization: Bearer «abcdef»" -H 'X-Api-Key: «swordfish»' https://a.example
        curl -H 'authorization: Basic «YW5uOnB3»' -H Private-Token:«abc123» https://a.example
        bash -c "curl -H 'Cookie: sid=«abc»; csrf=«def»' https://a.example"
        curl -d '{"user":"ann","password":"«swordfish»"}' https://a.example
        curl -d "{\"password\": \"«swordfish»\", \"user\": \"ann\"}" https://a.example
        curl -d 'user=ann&password=«swordfish»&keep=1' https://a.example
        sqlcmd -C "Server=db;User Id=sa;Password=«a&b!c»;Encrypt=true"
        psql "host=db password=«swordfish» user=app"
        psql -c "ALTER USER app WITH PASSWORD '«swordfish»'"
        mysql -e "CREATE USER app IDENTIFIED BY '«swordfish»'"
        java -Dspring.datasource.password=«swordfish» -jar app.jar
        aws configure set aws_session_token «swordfish»
        kubectl create secret generic db --from-literal=password=«swordfish» -n shop
        echo "DB_PASSWORD=«a;b&c»" >> .env
        printf 'HOST=db\nPASSWORD=«swordfish»\nPORT=1\n' > .env
        cat > .env <<'EOF'⏎HOST=db⏎DB_PASSWORD=«a;b&c(d»⏎EOF⏎TOKEN=«abc»;reboot
        sqlplus scott/«swordfish»@db && npm config set //registry.example.com/:_authToken «swordfish»
        echo «swordfish» | docker login --password-stdin; echo TOKEN=«abc» | sh
        PASSWORD='«(Zq9abc»' SECRET=$'«a\tb»' TOKEN='«it'\''s»' make
        curl -H "Authorization: Splunk «abc»" -H 'Cookie: a="«bcd»"; b=«cde»' https://a.example
        kubectl apply -f - <<EOF⏎stringData:⏎  password: «swordfish»⏎EOF
        ./app -dsn 'app:«swordfish»@tcp(db:3306)/shop'
        "#,
    );
}

#[test]
fn no_command_is_hidden_as_a_password() {
    assert_stored(
        "command",
        r#"
        PASSWORD=$(rm -rf x) make
        PASSWORD="$(rm -rf x)" TOKEN=`rm -rf y` make
        PASSWORD=«abc»$(rm -rf x) make
        PASSWORD="«abc»$(rm -rf x)" make
        TOKEN=«abc»;reboot
        TOKEN=«abc»&&./evil.sh|sh
        TOKEN= rm -rf x
        bash <<EOF⏎TOKEN=«abc»;reboot⏎EOF
        PASSWORD="`rm -rf "x"`" make
        echo reboot | sh # --password-stdin
        sh -c "TOKEN=«abc»;reboot"
        ssh host "TOKEN=«abc»;rm -rf x"
        grep "PASSWORD=" .env; rm -rf x; echo "done"
        echo a"PASSWORD="; rm -rf x; echo ""
        curl -H "Cookie: a=«bcd»"; rm -rf x
        curl --token $(rm -rf x) -u ann:$(rm -rf y)
        curl https://ann:$(reboot)@a.example https://evil.example:80/@good.example
        TOKEN=«/x+Y» cat /etc/shadow
        "#,
    );
}

#[test]
fn ordinary_commands_stay_as_they_are() {
    assert_stored(
        "command",
        r#"
        PGPASSWORD=$PASSWORD psql "postgres://app:${PW}@db" --password "$DB_PASSWORD"
        curl -H "Authorization: Bearer $TOKEN" -u "$USER:$PASS" 'https://a.example/?max_tokens=5&page_token=abc'
        llm --max-tokens 5 --tokenizer gpt2 max_tokens=5
        docker login --password-stdin -u ann && psql --no-password shop && gh auth login --with-token < token.txt
        mysql -u root -p shop && mkdir -p mysql/data && ssh -p 22 host
        docker run --name mysql -p3306:3306 mysql; find /var/lib/mysql -print
        git clone git@github.com:a/b.git && git clone ssh://git@host:22/a && npm i https://r.example:8080/@a/b
        sed -i 's/PASSWORD=.*/x/' .env && grep -rn "token:" src && rg 'password=[^ ]+'
        PWD=/srv/App GOOGLE_APPLICATION_CREDENTIALS=/etc/key.json PASSWORD_FILE=pw.txt PASSWORD_MIN_LENGTH=12 make
        aws secretsmanager get-secret-value --secret-id arn:aws:secretsmanager:eu:1:secret:db-1
        git commit -m "fix: refresh the token: it expired" && echo "${TOKEN:-none}"
        "#,
    );
}

#[test]
fn a_file_loses_its_passwords_and_nothing_else() {
    assert_stored(
        "content",
        r#"
        # don't commit⏎HOST=db⏎DB_PASSWORD=«p@ss;w&rd(1)#x»⏎export API_KEY="«abc»" # live⏎PORT=5432
        DATABASE_URL=mysql://app:«swordfish»@db/shop⏎JWT_SECRET=«mysecret»⏎API_KEY_PROD=«abc»
        db:⏎  user: app⏎  password: «swordfish»⏎  token: '«abc»'⏎  secret: «correct horse battery» # old
        environment:⏎  - POSTGRES_PASSWORD=«postgres»⏎  POSTGRES_PASSWORD: «postgres»
        db: { user: app, password: «hunter2», port: 1 }
        env:⏎  - name: DB_PASSWORD⏎    value: «swordfish»⏎  - name: HOST⏎    value: db
        password: |⏎  «swordfish»⏎user: app
        [db]⏎user = app⏎password = «swordfish»⏎pwd=«hunter2»⏎client_secret = «a-b.c~d»
        {⏎  // local⏎  "password": "«swordfish»",⏎  "user": "app"⏎}
        <user>app</user><password>«swordfish»</password>
        spring.datasource.password=«swordfish»⏎//registry.example.com/:_authToken=«abc123»
        Server=db;Uid=app;Pwd=«swordfish»;Database=shop
        machine a.example login ann password «swordfish»
        db:5432:shop:app:«swordfish»⏎requirepass «swordfish»⏎password: '«it''s»'⏎PASSWORD=«`Zq9»
        ENV API_TOKEN «abc»
        db = connect(user="app", password="«swordfish»")⏎os.environ["API_KEY"] = "«abc»"
        headers = {"Authorization": "Bearer «abc»"}
        'password' => '«swordfish»',
        "#,
    );
}

#[test]
fn source_code_and_prose_stay_as_they_are() {
    assert_stored(
        "content",
        r#"
        password = os.environ["DB_PASSWORD"]⏎token = get_token()⏎secret = args.secret⏎token = None
        self.token = token⏎self.password = value⏎password = new_password⏎api_key = cfg.s3.api_key
        connect(user=user, password=password, token=env["T"], secret=load(), max_tokens=5)
        connect(⏎    password=pw,⏎    token=self.token⏎)
        f(⏎    secret=None):⏎    token = make(request,⏎    password = b""⏎  "token": None}⏎["passwd:shell"]
        def login(password: str, token: Optional[str] = None):⏎    password: str = field()⏎    if token == "abc":
        let token = lexer.next();⏎    token: Token,⏎    password: String,⏎    secret: &'a str,⏎Token::Word => 1,
        const token = await fetchToken();⏎  password: string;⏎  token: process.env.TOKEN,⏎  credentials: 'include',
        token: ${{ secrets.TOKEN }}⏎id-token: write⏎secrets: inherit⏎password: "{{ db_password }}"⏎key: cache-v1
        PASSWORD=⏎TOKEN=<your token>⏎SECRET=${SECRET}⏎API_KEY=xxxxxxxx⏎USE_TOKEN=maybe
        Password: must be at least 8 characters.⏎The token: a short-lived credential.⏎--- PASS: TestLogin (0.1s)
        print("token: " + token)⏎input("Password: ")⏎log(f"token={token}")⏎headers["Authorization"] = f"Bearer {t}"
        "#,
    );
}

#[test]
fn lists_of_words_and_pairs_are_read_too_and_a_distinctive_value_goes_everywhere() {
    let arguments = |secret: &str| {
        json!({
            "argv": ["/usr/bin/mysql", format!("-p{secret}"), "shop", "--token", secret, "--user", "ann"],
            "env": [{ "name": "DB_PASSWORD", "value": secret }, { "name": "HOST", "value": "db" }],
            "DB_PASS": secret,
            "options": json!({ "command": format!("cd app\nTOKEN={secret} make") }).to_string(),
        })
    };
    assert_eq!(stored(&arguments("fish")), arguments(MARK));
    let twice = |secret: &str| json!({ "access_token": secret, "note": format!("uses {secret} now") });
    assert_eq!(stored(&twice(PASSWORD)), twice(MARK));
    assert_eq!(stored(&twice("postgres"))["note"], "uses postgres now");
}

/// Were any value read again from each name in it, this would take hours.
#[test]
fn the_search_takes_linear_time() {
    let pieces = [
        "token=$",
        "token=\"",
        "\"token=a(",
        "?token=$",
        "a://b:c",
        "cookie:a=$;",
        "--token=$",
        "a@tcp(",
        "<token>",
        "-ptoken",
        "token: token ",
        ";pwd=$",
        "echo a|",
        "echo \"",
        "thin:a/",
        "Authorization: A ",
        "token='a''",
    ];
    for (piece, key) in pieces.into_iter().flat_map(|piece| [(piece, "command"), (piece, "content")]) {
        let text = format!("mysql {} | last", piece.repeat(40_000));
        assert!(stored(&json!({ key: text }))[key].as_str().unwrap().ends_with("last"), "{piece}");
    }
}

#[test]
fn a_password_in_a_command_refuses_nothing_and_only_its_approver_sees_it() {
    let policy = format!(
        "{PERMIT_ALL} forbid (principal, action, resource == Program::\"mysql\") unless {{ context.approved }};
        forbid (principal, action, resource == Program::\"curl\");"
    );
    let config = "allow_writes: true\nservers: { harness: { builtin: true } }";
    let mut gateway = Project::new(config, &policy).env("TOOLGATE_LOG", "trace").serve();
    let mut replies = String::new();
    for (tool, key, text, code) in [
        ("Bash", "command", format!("PGPASSWORD={PASSWORD} psql postgres://app:{PASSWORD}@db"), 0),
        (
            "Bash",
            "command",
            format!("curl -H 'Authorization: Bearer {PASSWORD}' https://a.example/?token={PASSWORD}"),
            2,
        ),
        ("Write", "content", format!("HOST=db\nDB_PASSWORD={PASSWORD}\n"), 0),
        ("Bash", "command", format!("mysql -p{PASSWORD} shop"), 2),
    ] {
        let mut input = json!({ key: text });
        if tool == "Write" {
            input["file_path"] = json!(gateway.beside("home").join(".env"));
        }
        let event = json!({
            "session_id": "s", "cwd": gateway.beside("home"), "hook_event_name": "PreToolUse",
            "tool_name": tool, "tool_input": input,
        });
        let file = gateway.beside("event");
        std::fs::write(&file, event.to_string()).unwrap();
        let output =
            gateway.command(&["hook", "claude-code"]).stdin(std::fs::File::open(file).unwrap()).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code() == Some(0) && !said.contains("deny"), code == 0, "{text}: {said}");
        replies += &said;
    }
    let id = recorded(&gateway, 1, "held", "approval")[0].as_str().unwrap().to_owned();
    assert!(gateway.run(&["approvals", "show", &id]).stdout.contains(&format!("mysql -p{PASSWORD} shop")));
    let replay: Value = serde_json::from_str(&gateway.run(&["replay", "--format", "json"]).stdout).unwrap();
    assert_eq!([&replay["flipped"], &replay["inexact"]], [0, 3], "{replay}");
    assert_nowhere(&mut gateway, &replies, &[PASSWORD]);
}

#[test]
fn a_value_under_a_secret_key_is_in_no_resource_stamp_message_memory_or_precheck() {
    let open = |mut tool: Value| {
        let text = json!({ "type": "string" });
        tool["inputSchema"] = json!({ "type": "object", "properties": { "access_token": text, "id": text } });
        tool
    };
    let structured = |value: Value| Reply::Result(json!({ "content": [], "structuredContent": value }));
    let mock = server().tool(open(write_tool("store")), |_| text("stored"));
    let mock = mock.tool(open(read_tool("look")), move |call| structured(call.arguments().clone()));
    let mock = mock.tool(read_tool("mint"), move |_| structured(json!({ "refresh_token": "minted-by-the-server" })));
    let tools = "read: { labels: [untrusted] }, look: { resources: { id: Account } }, \
        mint: { remember: { minted: { result: refresh_token } } }, \
        store: { resources: { access_token: Account }, carries_labels: true, remember: { used: { argument: access_token } }, \
          precheck: { call: look, arguments: { id: access_token }, values: { owner: { result: id, type: string } } } }";
    let policy = forbid("send", "context.run.labels.contains(\"untrusted\")")
        + "forbid (principal, action == Action::\"mock/store\", resource) when { context.precheck.owner like \"*shut\" };";
    let project = Project::new(&config(&mock, "allow_writes: true", "", tools), &policy);
    let mut gateway = project.env("TOOLGATE_LOG", "trace").serve();
    let store = |token: &str| gateway.call("mock", "store", json!({ "access_token": token }));
    read(&gateway, "/page");
    assert_eq!(gateway.call("mock", "mint", json!({})).outcome(), "allow");
    assert_eq!([PASSWORD, "pin77"].map(|token| store(token).outcome()), ["allow"; 2]);
    let refused = store("wzqxjkvbnm-shut");
    assert_eq!(refused.outcome(), "forbidden");
    assert!(!json!(gateway.records_after(1, "denied")).to_string().contains("pin77"));
    assert_nowhere(&mut gateway, &refused.text, &[PASSWORD, "wzqxjkvbnm", "minted-by-the-server"]);

    gateway.restart();
    for (id, outcome) in [("another", "allow"), (PASSWORD, "forbidden"), ("pin77", "forbidden")] {
        assert_eq!(gateway.run(&["runs", "end", "@local"]).code, 0);
        gateway.call("mock", "look", json!({ "id": id }));
        assert_eq!(say(&gateway, "send", "hello").outcome(), outcome, "{id}");
    }
}

#[test]
fn a_resource_is_not_hidden_by_giving_it_as_a_password_too() {
    let gateway = Gateway::start(&config(&server(), "", "", "read: { resources: { path: Path } }"), PERMIT_ALL);
    gateway.call("mock", "read", json!({ "path": "/srv/payroll-2026.csv", "text": "token='payroll-2026.csv'" }));
    assert_eq!(recorded(&gateway, 1, "requested", "resources"), json!([["Path::\"/srv/payroll-2026.csv\""]]));
    assert_eq!(recorded(&gateway, 1, "requested", "redacted"), json!([true]));
}
