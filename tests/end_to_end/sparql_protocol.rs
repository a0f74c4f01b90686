//! The SPARQL 1.1 Protocol at `/sparql`.

use crate::rest::start;
use crate::security::Secured;
use crate::sql_data::python;
use gridtide_peers::{Http, Reply, form};
use serde_json::json;

const INSERT: &str = "INSERT DATA { GRAPH <urn:g:1> { <urn:a> <urn:p:name> 'Å & \"b\"'@sv } \
    GRAPH <urn:g:2> { <urn:b> <urn:p:name> '=1+1' } }";
const NAMES: &str = "SELECT ?s ?name { ?s <urn:p:name> ?name } ORDER BY ?s";
const AS_QUERY: (&str, &str) = ("Content-Type", "application/sparql-query");
const AS_UPDATE: (&str, &str) = ("Content-Type", "application/sparql-update");

fn get(http: &Http, fields: &[(&str, &str)], accept: &str) -> Reply {
    http.call("GET", &format!("/sparql?{}", form(fields)), &[("Accept", accept)], "")
}

#[test]
fn a_query_comes_by_get_in_a_form_or_as_the_body() {
    let (_cluster, http) = start(&[]);
    http.call("POST", "/sparql", &[AS_UPDATE], INSERT).message();
    let fields = [("query", NAMES), ("default-graph-uri", "urn:g:2")];
    for reply in [
        get(&http, &fields, ""),
        http.post("/sparql", form(&fields)),
        http.call("POST", "/sparql?default-graph-uri=urn:g:2", &[AS_QUERY], NAMES),
        http.post("/sparql?default-graph-uri=urn:g:2", NAMES),
    ] {
        let row = json!({"s": {"type": "uri", "value": "urn:b"}, "name": {"type": "literal", "value": "=1+1"}});
        assert_eq!(reply.json()["results"]["bindings"], json!([row]));
    }

    let clear = form(&[("update", "CLEAR GRAPH <urn:g:2>")]);
    assert_eq!(
        http.post("/sparql", clear).message(),
        "0 triples were inserted and 1 deleted"
    );
}

#[test]
fn the_format_follows_accept_unless_the_url_names_one() {
    let (_cluster, http) = start(&[]);
    http.call("POST", "/sparql", &[AS_UPDATE], INSERT).message();
    let csv = get(
        &http,
        &[("query", NAMES)],
        "application/sparql-results+xml;q=0.5, text/*",
    );
    assert!(
        csv.head.contains("text/csv") && csv.head.contains("vary: accept"),
        "{csv:?}"
    );
    assert_eq!(csv.body, "s,name\r\nurn:a,\"Å & \"\"b\"\"\"\r\nurn:b,'=1+1\r\n");
    let raw = get(
        &http,
        &[("query", NAMES), ("format", "csv"), ("csvRaw", "")],
        "application/json",
    );
    assert!(raw.body.ends_with("urn:b,=1+1\r\n"), "{raw:?}");

    let describe = [("query", "DESCRIBE <urn:b>"), ("format", "csv")];
    assert_eq!(get(&http, &describe, "*/*").body, "<urn:b> <urn:p:name> \"=1+1\" .\n");
    get(&http, &describe, "text/csv").is_refusal(406, "text/turtle");
    get(&http, &[("query", NAMES), ("format", "cvs")], "").is_refusal(400, "format is one of: csv");
}

#[test]
fn what_the_protocol_forbids_is_refused() {
    let (_cluster, http) = start(&[]);
    get(&http, &[], "").is_refusal(400, "query is missing");
    get(&http, &[("update", INSERT)], "").is_refusal(400, "POST");
    get(&http, &[("query", NAMES), ("query", NAMES)], "").is_refusal(400, "only one query");
    get(&http, &[("query", "SELECT {")], "").is_refusal(400, "line 1");
    http.post("/sparql", form(&[("query", NAMES), ("update", INSERT)]))
        .is_refusal(400, "either");
    assert_eq!(http.call("POST", "/sparql", &[AS_QUERY], INSERT).status, 400);
    assert_eq!(
        get(&http, &[("query", "ASK { ?s ?p ?o }")], "").json()["boolean"],
        false
    );
}

#[test]
fn only_an_admin_may_update() {
    let secured = Secured::start(&[]);
    secured.add_user("ann", &[]);
    let coordinator = secured.cluster.busy("coordinator");
    let update = |caller| secured.request_with_body(&coordinator, caller, ("POST", "/sparql"), &[AS_UPDATE], INSERT);
    for caller in ["read", "publish", "ann"] {
        update(caller).is_refusal(403, "admin");
    }
    assert_eq!(update("admin").message(), "2 triples were inserted and 0 deleted");
}

/// Reads one graph back in every way that SPARQLWrapper has. rdflib parses the answers, and a warning is an error, since
/// SPARQLWrapper only warns of a wrong content type.
const WITH_SPARQL_WRAPPER: &str = r#"
import io, sys, warnings
import SPARQLWrapper as wrapper
from rdflib import Graph
from rdflib.compare import isomorphic
from rdflib.query import Result

warnings.simplefilter("error", RuntimeWarning)
TRIPLES = r'''<urn:a> <http://e/name> "Å & <b>, \"c\"\nd"@sv, -5, 1.5, true ; <http://e/knows> [ <http://e/name> "-x" ] .'''
expected = Graph().parse(data=TRIPLES, format="turtle")

def send(text, method, encoding, format=wrapper.JSON):
    client = wrapper.SPARQLWrapper(sys.argv[1], returnFormat=format)
    client.addParameter("csvRaw", "true")
    client.setMethod(method)
    client.setRequestMethod(encoding)
    client.setQuery(text)
    return client.query()

checked = 0
for method, encoding in [("GET", wrapper.URLENCODED), ("POST", wrapper.URLENCODED), ("POST", wrapper.POSTDIRECTLY)]:
    send("CLEAR ALL", "POST", encoding)
    send("INSERT DATA { %s }" % TRIPLES, "POST", encoding)
    for format in [wrapper.JSON, wrapper.XML, wrapper.CSV, wrapper.TSV]:
        select = lambda: send("SELECT ?s ?p ?o { ?s ?p ?o }", method, encoding, format)
        select().convert()
        rows = list(Result.parse(io.BytesIO(select().response.read()), format=format))
        if format == wrapper.CSV:
            assert {"Å & <b>, \"c\"\nd", "-5", "-x"} <= {str(row.o) for row in rows}, rows
        else:
            found = Graph()
            found.addN((*row, found) for row in rows)
            assert isomorphic(found, expected), (format, rows)
        send("ASK { ?s ?p ?o }", method, encoding, format).convert()
        assert b"true" in send("ASK { ?s ?p ?o }", method, encoding, format).response.read()
        checked += 1
    for format in [wrapper.XML, wrapper.RDFXML, wrapper.JSONLD, wrapper.TURTLE, wrapper.N3]:
        found = send("CONSTRUCT WHERE { ?s ?p ?o }", method, encoding, format).convert()
        if isinstance(found, bytes):
            found = Graph().parse(data=found, format="turtle")
        assert isomorphic(found, expected), (format, found.serialize(format="nt"))
        checked += 1
print(checked)
"#;

#[test]
#[ignore = "needs GRIDTIDE_TEST_PYTHON"]
fn sparql_wrapper_works_by_get_and_post_in_every_format() {
    let (_cluster, http) = start(&[]);
    let checked = python(WITH_SPARQL_WRAPPER, &[&format!("{}/sparql", http.0)]);
    assert_eq!(checked.trim(), "27");
}
