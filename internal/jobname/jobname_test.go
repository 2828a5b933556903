package jobname

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	uuid1 = "3f2a9c1e-7b4d-4e0a-9c55-d1e2f3a4b5c6"
	uuid2 = "abcdefab-0012-4abc-a123-20261231ffee"
)

// groups has the names of each job's runs, by their pattern. So names in one list are joined, and others stay apart.
// The comments say where each form comes from.
var groups = map[string][]string{
	// Spark: SparkSubmitArguments takes the main class or the script. SparkSQLEnv names a session after its host.
	"com.shop.etl.Orders":     {"com.shop.etl.Orders"},
	"com.shop.etl.OrdersV2":   {"com.shop.etl.OrdersV2"},
	"score_users.py":          {"score_users.py"},
	"Thrift JDBC/ODBC Server": {"Thrift JDBC/ODBC Server"},
	"SparkSQL::*":             {"SparkSQL::10.4.0.17", "SparkSQL::edge-b.example.com", "SparkSQL::[fe80::1]"},
	// Livy: InteractiveSession. Kyuubi: EngineRef.
	"livy-session-*":                    {"livy-session-0", "livy-session-48211"},
	"kyuubi_CONNECTION_SPARK_SQL_ann_*": {"kyuubi_CONNECTION_SPARK_SQL_ann_" + uuid1},

	// Hive: TezSessionState, HiveSparkClientFactory, QueryPlan.makeQueryId and the compactor's Worker.
	"HIVE-*":                        {"HIVE-" + uuid1, "HIVE-" + uuid2},
	"Hive on Spark (sessionId = *)": {"Hive on Spark (sessionId = " + uuid1 + ")"},
	"hive_*":                        {"hive_20261231030405_" + uuid2, "hive_20150102030303_0042"},
	"*-compactor-shop.orders.dt=*": {
		"meta1.example.com-27-compactor-shop.orders.dt=2026-12-31", "hms-b-113-compactor-shop.orders.dt=2027-01-01",
	},
	// Hive on MapReduce: Driver, and later Executor, add the stage to what Utilities.abbreviate leaves of the query.
	"INSERT OVERWRITE TABLE sale...dt=*(Stage-1)": {
		"INSERT OVERWRITE TABLE sale...dt='2026-12-31'(Stage-1)",
		"INSERT OVERWRITE\nTABLE sale...dt='2027-01-01'(Stage-1)",
	},
	"INSERT OVERWRITE TABLE sale...dt=*(Stage-2)": {"INSERT OVERWRITE TABLE sale...dt='2026-12-31'(Stage-2)"},
	"INSERT OVERWRITE TABLE user...dt=*(Stage-1)": {"INSERT OVERWRITE TABLE user...dt='2026-12-31'(Stage-1)"},
	"select count(*) from t where k=* (Stage-1)": {
		"select count(*) from t where k='a' (Stage-1)", `select count(*) from t where k="it\"s" (Stage-1)`,
		"select count(*) from t where k='it''s' (Stage-1)", "select count(*) from t where k=7 (Stage-1)",
	},
	"select a from t where key=*...day(Stage-3)": {
		"select a from t where key='hunter...day(Stage-3)", "select a from t where key='sesame...day(Stage-3)",
	},
	"select a from logins where note......*) (Stage-1)": {
		"select a from logins where note......horse') (Stage-1)",
		"select a from logins where note......b 3:00') (Stage-1)",
	},
	"select a from t where b in (*)": {"select a from t where b in (1, 2, 3)", "select a from t where b in ('x','y')"},

	// Oozie: JavaActionExecutor.getYarnApplicationName, with the ids of UUIDService, counted or random.
	"oozie:launcher:T=hive2:W=billing:A=load-1:ID=*-oozie-oozi-W": {
		"oozie:launcher:T=hive2:W=billing:A=load-1:ID=0000004-261231030405006-oozie-oozi-W",
		"oozie:launcher:T=hive2:W=billing:A=load-1:ID=0193377-270102112233444-oozie-oozi-W",
		"oozie:launcher:T=hive2:W=billing:A=load-1:ID=" + uuid1[:27] + "-oozie-oozi-W",
	},
	"oozie:launcher:T=hive2:W=billing:A=load-2:ID=*-oozie-oozi-W": {
		"oozie:launcher:T=hive2:W=billing:A=load-2:ID=0000004-261231030405006-oozie-oozi-W",
	},
	"oozie:action:T=sqoop:W=pull-*:A=sqoop-7c1e:ID=*-oozie-oozi-W": {
		"oozie:action:T=sqoop:W=pull-2026-12-31T03:00Z:A=sqoop-7c1e:ID=0000009-261231030405006-oozie-oozi-W",
	},
	"clicks *-oozie-oozi-C@*": {
		"clicks 0000002-261231030405006-oozie-oozi-C@7", "clicks 0000002-261231030405006-oozie-oozi-C@1250",
	},

	// Airflow: SparkSubmitOperator's default, HiveOperator's mapred_job_name_template, and DagRun.generate_run_id.
	"arrow-spark": {"arrow-spark"},
	"Airflow HiveOperator task for *.sales.load.*": {
		"Airflow HiveOperator task for worker-a.sales.load.2026-12-31T03:00:00+00:00",
		"Airflow HiveOperator task for airflow-worker-6d5f-xkqzt.sales.load.2027-01-01T09:34:27.345930-05:00",
	},
	"Airflow HiveOperator task for *.sales.check.*": {
		"Airflow HiveOperator task for worker-a.sales.check.2026-12-31T03:00:00+00:00",
	},
	"sales.load.*": {
		"sales.load.scheduled__2026-12-31T03:00:00+00:00", "sales.load.backfill__2026-01-01T00:00:00+00:00",
		"sales.load.manual__2026-12-31T03:04:05.678901+00:00_QwxzRtbn", "sales.load.20261231T030000",
	},
	"manual_review_*": {"manual_review_20261231"},

	// Sqoop sets no name, so Job takes that of the jar from CompilationManager, which is the table's.
	"orders.jar":         {"orders.jar"},
	"QueryResult.jar":    {"QueryResult.jar"},
	"codegen_orders.jar": {"codegen_orders.jar"},
	"orders_*.jar":       {"orders_202612.jar", "orders_2027_01.jar"},
	// DistCp.createJob, StreamJob.packageJobJar, PigContext and YarnClusterDescriptor.
	"distcp":                {"distcp"},
	"distcp: logs/*":        {"distcp: logs/2026/12/31", "distcp: logs/2027/1/2"},
	"streamjob*.jar":        {"streamjob123.jar", "streamjob7410852096374185209.jar"},
	"PigLatin:sessions.pig": {"PigLatin:sessions.pig"},
	"PigLatin:*":            {"PigLatin:tmpq_7hw2za", "PigLatin:tmpkdjwuxnb", "PigLatin:tmp_4k2mzpa"},
	"Flink session cluster": {"Flink session cluster"},

	// What people add themselves.
	"report *": {
		"report 20261231", "report 2026-12-31 03:04:05,678", "report 12/31/26", "report 1798686245", "report 7",
		"report Thu Dec 31 03:04:05 UTC 2026", "report Fri Jan  1 00:00:00 PST 2027", "report 31DEC2026",
		"report Thursday, 31 December 2026", "report May 1st, 2027 3:04pm", "report 2nd May 2027", "report 2026-W52",
		"report 2026Q4", "report 2026-12-31t03-04-05z", "report 2026-12-31_03h04", "report 10.0.0.12:8020",
		"report 9fceb02", "report d41d8cd98f00b204e9800998ecf8427e", "report x7k9p4qa",
		"report " + strings.ToUpper(uuid1),
	},
	"report * weekly":       {"report 2026-12-31 weekly"},
	"report monday":         {"report monday"},
	"report friday":         {"report friday"},
	"Report*":               {"Report20261231", "ReportDec2026", "Report2026Jan05"},
	"logs of application_*": {"logs of application_1798686245000_0001", "logs of application_1798686245000_10234"},
	"fit run*":              {"fit run1", "fit run22"},
	"cdc*":                  {"cdc20261231"},
	"db*":                   {"db20261231"},
	"日报_*年*月*日":             {"日报_2026年12月31日", "日报_2027年1月1日"},
	"copy user=* part *":    {"copy user='ann' part 1", `copy user="bob" part 2`},
	`Job "orders"`:          {`Job "orders"`},
	"Ann's and Bob's *":     {"Ann's and Bob's 12"},
	"step_1_*":              {"step_1_20261231", "step_1_2027-01-01"},
	"step_2_*":              {"step_2_20261231"},
	"stage_*":               {"stage_12_31_2026", "stage_01_Jan_2027", "stage_20261231"},
	"active_*_7d":           {"active_20261231_7d"},
	"active_*_24h":          {"active_20261231_24h"},
	"tpcds_*_q4":            {"tpcds_20261231_q4"},
	"a?b c":                 {"a\xffb\x1bc", "a\xfeb \u0085\tc"},
}

// fixed are names with digits, or with the look of an id, that have no value in them.
var fixed = strings.Fields(`load_s3_v2 load_s3_v3 etl-step1 etl-step2 etl-step-1 etl-step-2 Stage-1 Stage-2 p95 p99 utf8
	sha256 top100 top_10 customer360 1st_pass 2nd_pass ods2dwd2ads S3ToS3Copy Ec2ToRdsSync log4j2 x86_64bit facade
	tmp_orders2 tmp_results may_fail sat_solver market_v2 GetUserByIdV2 e2e_i18n MyETLJobV10 CopyToS3OnEc2AtDay1`)

func TestRunsAreJoinedAndJobsStayApart(t *testing.T) {
	for want, names := range groups {
		for _, name := range append(names, want) {
			if got := Pattern(name); got != want {
				t.Errorf("%q gives %q, want %q", name, got, want)
			}
		}
	}
	for _, name := range fixed {
		if got := Pattern(name); got != name {
			t.Errorf("%q gives %q", name, got)
		}
	}
}

func TestEveryDateGivesOnePattern(t *testing.T) {
	layouts := []string{
		time.RFC3339Nano, time.UnixDate, time.RFC1123Z, time.RFC850, time.DateTime, time.StampMilli, "20060102",
		"060102", "2006010215", "20060102T150405Z", "2-1-2006", "02Jan06", "Jan2", "January 2, 2006 3:04 PM",
		"2006_01_02_Mon",
	}
	at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for range 2000 {
		at = at.Add(7*time.Hour + 13*time.Minute + 1234567*time.Microsecond)
		for _, layout := range layouts {
			name := "load_" + at.Format(layout) + "_eu"
			if got := Pattern(name); got != "load_*_eu" {
				t.Fatalf("%q gives %q", name, got)
			}
		}
	}
}

func TestRandomIDsAreFound(t *testing.T) {
	const hex = "0123456789abcdef"
	const base62 = hex + "ghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	const runs = 10_000
	random := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		form, alphabet string
		percent        float64
	}{
		{"########-####-####-####-############", hex, 100},
		{"########_####_####_####_############", hex, 100},
		{"################################", hex, 100},
		{"########", hex, 100},
		{"#######", hex, 100},
		{"######", hex, 99},
		{"tmp########", base62[:36] + "_", 99},
		{"manual__2026-12-31T03:04:05+00:00_########", base62, 99},
		{"################", base62, 80},
	} {
		found := 0
		for range runs {
			id := strings.Map(func(char rune) rune {
				if char == '#' {
					return rune(c.alphabet[random.IntN(len(c.alphabet))])
				}
				return char
			}, c.form)
			if Pattern("load-"+id) == "load-*" {
				found++
			}
		}
		if float64(found) < c.percent*runs/100 {
			t.Errorf("%s: %d of %d were found", c.form, found, runs)
		}
	}
}

func TestALongQueryKeepsItsStage(t *testing.T) {
	for _, start := range []string{"select ", "select '"} {
		query := start + strings.Repeat("column, ", 8000)
		if got := Pattern(query + "(Stage-12)"); !strings.HasSuffix(got, "(Stage-12)") || len(got) > maxPattern {
			t.Errorf("it gives %q", got)
		}
	}
}

// hard has the names that take longest, each of 64 KB.
func hard() map[string]string {
	names := map[string]string{}
	units := []string{"1", "1-", "a", "a1", "a ", "Jan ", "1Jan", "\xff", "é", "'", " ", "=''", "abcdef01-"}
	for _, unit := range units {
		names[unit] = strings.Repeat(unit, 64<<10/len(unit))
	}
	return names
}

func FuzzPattern(f *testing.F) {
	f.Add("")
	for _, names := range groups {
		f.Add(names[0])
	}
	for _, name := range hard() {
		f.Add(name[:2*maxRead])
	}
	f.Fuzz(func(t *testing.T, name string) {
		got := Pattern(name)
		wellFormed := utf8.ValidString(got) && !strings.ContainsFunc(got, unicode.IsControl)
		if !wellFormed || len(got) > maxPattern || (got == "") != (name == "") {
			t.Errorf("%q gives %q", name, got)
		}
		if again := Pattern(got); again != got {
			t.Errorf("%q gives %q, and that %q", name, got, again)
		}
	})
}

func BenchmarkPattern(b *testing.B) {
	names := hard()
	names["plain"] = "com.shop.etl.Orders"
	names["Tez"] = "HIVE-" + uuid1
	names["Hive"] = "INSERT OVERWRITE TABLE sale...dt='2026-12-31'(Stage-1)"
	names["Oozie"] = "oozie:launcher:T=hive2:W=billing:A=load-1:ID=0000004-261231030405006-oozie-oozi-W"
	for title, name := range names {
		b.Run(fmt.Sprintf("%+q", title), func(b *testing.B) {
			for b.Loop() {
				Pattern(name)
			}
		})
	}
}

func TestLikelySecretsAreTakenOut(t *testing.T) {
	for name, want := range map[string]string{
		"sqoop import --password sesame --table orders": "sqoop import --password * --table orders",
		"copy jdbc:mysql://ann:sesame@db/shop":          "copy jdbc:mysql://*@db/shop",
		"copy s3a://key:ses/ame@bucket":                 "copy s3a://*@bucket",
		"db?user=ann&Password=sesame&ssl=true":          "db?user=ann&Password=*&ssl=true",
		"create user ann IDENTIFIED BY sesame":          "create user ann IDENTIFIED BY *",
		"sqoop import --password 'open sesame' -m x":    "sqoop import --password * -m x",
		`grant all to ann IDENTIFIED BY "sesame"`:       "grant all to ann IDENTIFIED BY *",
		"sqoop import --password  sesame -m x":          "sqoop import --password * -m x",
		"sqoop import --password\t'open sesame' -m x":   "sqoop import --password * -m x",
		"password reset report":                         "password reset report",
	} {
		if got := Pattern(name); got != want {
			t.Errorf("%q gives %q, want %q", name, got, want)
		}
	}
}

func TestRunsThatAnAssetHasTriggeredAreJoined(t *testing.T) {
	one := Pattern("sales.asset_triggered__2026-03-01T02:00:00.123456+00:00_AbCdEfGh")
	if other := Pattern("sales.asset_triggered__2026-03-02T07:10:00.654321+00:00_TaRoKiMe"); one != other {
		t.Errorf("%q is not %q", one, other)
	}
}
