# A SQL Server for the tests, on loopback only. Starting it accepts Microsoft's licence terms.
services:
  mssql:
    image: mcr.microsoft.com/mssql/server:2022-latest
    environment:
      ACCEPT_EULA: "Y"
      MSSQL_SA_PASSWORD: Only-for-tests-1
    ports:
      - 127.0.0.1:14330:1433
    healthcheck:
      test: /opt/mssql-tools18/bin/sqlcmd -C -U sa -P "$$MSSQL_SA_PASSWORD" -Q "SELECT 1"
      interval: 3s
      retries: 40
